"""The one model of what is deployed. `live` reads it, and `review`, `update` and `doctor` judge it."""
