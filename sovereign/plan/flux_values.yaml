# What we know about the values of the flux2 chart 2.18.

# Flux does not work when one of these is false.
needed:
  installCRDs: leaves a new cluster without Flux's kinds, so its boot cannot finish.
  sourceController.create: leaves out the controller that clones the repository.
  kustomizeController.create: leaves out the controller that applies the repository.

# The chart's keys, by group. "" is the top. An unknown name only ever draws a warning.
keys:
  "": >-
    cli clusterDomain crds distro extraObjects imagePullSecrets installCRDs logLevel multitenancy policies
    prometheus rbac watchAllNamespaces helmController imageAutomationController imageReflectionController
    kustomizeController notificationController sourceController sourceWatcher
  multitenancy: defaultServiceAccount enabled privileged
  policies: create
  prometheus: podMonitor
  rbac: annotations create createAggregation roleRef
  cli: &controller >-
    affinity annotations container create envFrom extraEnv extraSecretMounts image imagePullPolicy
    initContainers labels nodeSelector podSecurityContext priorityClassName replicas resources secret
    securityContext service serviceAccount tag tolerations volumeMounts volumes webhookReceiver
  helmController: *controller
  helmController.container: additionalArgs
  imageAutomationController: *controller
  imageAutomationController.container: additionalArgs
  imageReflectionController: *controller
  imageReflectionController.container: additionalArgs
  kustomizeController: *controller
  kustomizeController.container: additionalArgs
  notificationController: *controller
  notificationController.container: additionalArgs
  sourceController: *controller
  sourceController.container: additionalArgs
  sourceWatcher: *controller
  sourceWatcher.container: additionalArgs
