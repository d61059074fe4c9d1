# What Kubernetes's own controllers, which do not run in the sandbox, know about its kinds.

# The kinds that are deleted with their Namespace.
namespaced:
  v1: [Pod, Secret, ConfigMap, Service, ServiceAccount, PersistentVolumeClaim]
  apps/v1: [Deployment, DaemonSet]
  batch/v1: [Job]

# The fields of a workload's status that count its pods.
pod_counts:
  DaemonSet:
    - desiredNumberScheduled
    - currentNumberScheduled
    - updatedNumberScheduled
    - numberReady
    - numberAvailable
  Deployment: [replicas, updatedReplicas, readyReplicas, availableReplicas]

job_statuses:
  active: {active: 1}
  succeeded:
    succeeded: 1
    startTime: &moment "2020-01-01T00:00:00Z"
    completionTime: *moment
    conditions:
      - {type: SuccessCriteriaMet, status: "True"}
      - {type: Complete, status: "True"}
  failed:
    failed: 1
    startTime: *moment
    conditions:
      - {type: FailureTarget, status: "True"}
      - {type: Failed, status: "True"}
