# The HTTP status of each of Hetzner's error codes. Every other code has the status 422.
json_error: 400
unauthorized: 401
resource_limit_exceeded: 403
not_found: 404
firewall_resource_not_found: 404
conflict: 409
uniqueness_error: 409
service_error: 409
target_already_defined: 409
resource_unavailable: 412
source_port_already_used: 412
locked: 423
protected: 423
rate_limit_exceeded: 429
maintenance: 503
