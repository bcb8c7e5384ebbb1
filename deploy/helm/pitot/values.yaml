# The image of every role, and of each task that names no other. Build it from the Dockerfile. It has no default.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets. Each must exist in the release's namespace and in that of the tasks.
imagePullSecrets: []

# The Secret that holds PITOT_DB, PITOT_NATS, PITOT_TOKEN and PITOT_SECRET_KEY. The roles get all its keys as variables.
# Tasks get none of them.
secret: pitot

# The text of pitot.toml, which every role reads.
config: ""

# These are added to the pod of every role, in the form that Kubernetes uses.
env: []
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []

# The image's own user.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999
  fsGroup: 999
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}

serviceAccount:
  # For the accounts of the roles, such as the annotation that gives them a cloud's identity.
  annotations: {}
  # Whether the scheduler, triggerer and server get their account's token. They need it only to sign in to Vault.
  mountToken: false

scheduler:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 256Mi}}
triggerer:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 256Mi}}
server:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 256Mi}}
executor:
  # How many pods of tasks may exist at once.
  slots: 32
  resources: {requests: {cpu: 100m, memory: 256Mi}}

tasks:
  # The default is RELEASE-tasks. A task's pod can mount any Secret of its namespace, so this is not the release's own.
  namespace: ""
  # With false, the namespace must exist.
  createNamespace: true
  # The Pod Security Standard that the created namespace enforces.
  podSecurity: baseline
  serviceAccount:
    annotations: {}
  # The pod that each task starts from. Its first container runs the task.
  podTemplate:
    spec:
      containers:
        - name: base
          resources: {requests: {cpu: 100m, memory: 256Mi}}
