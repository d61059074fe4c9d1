encryptionsalt: v1:UbqkUGQkDss=:v1:TKuWFUl3RdegVHjd:WMo6svuoy6I7eoX+U8oZwxG9t0jahg==
config: {}
