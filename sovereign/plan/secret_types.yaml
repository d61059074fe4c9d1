# What Kubernetes asks of each type of Secret: one key of every group.
kubernetes.io/dockerconfigjson: [[.dockerconfigjson]]
kubernetes.io/dockercfg: [[.dockercfg]]
kubernetes.io/basic-auth: [[username, password]]
kubernetes.io/tls: [[tls.crt], [tls.key]]
kubernetes.io/ssh-auth: [[ssh-privatekey]]
