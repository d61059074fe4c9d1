"""Each kind of resource in the API. Every `Collection` with a `kind` in this folder is served."""
