# What `parse` needs once pydantic has refused a value.

# By the first word of pydantic's error type: what the value must be, and the fix.
kinds:
  int: [a whole number, "Write one, such as 3"]
  bool: [true or false, Write one of the two]
  string: [text, 'Write one value, in quotes if it starts with [ or {, or "" for none']
  tuple: &list [a list, "Write it as [first, second]"]
  list: *list
  dict: &map [a map, "Write it as {key: value}"]
  model: *map
  ip: [an IPv4 range, Write it as 10.200.0.0/16]
other_kind: [plain data, "Write text, a number, a list or a map"]

# These replace a faulty required value, so that the rest of the file can still be checked.
stand_ins:
  fqdn: a.invalid
  gitops: {url: "https://a.invalid"}
  gitops.url: https://a.invalid
  regions: [{location: fsn1}]
  regions.[]: {location: fsn1}
  regions.[].location: fsn1
