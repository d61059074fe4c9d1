"""The stand-ins for Pulumi's provider plugins: one module or package for each provider."""
