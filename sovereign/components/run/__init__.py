"""One preview or update: it reviews what exists, and then takes each region's steps."""
