# Runs a sweep on a Ray cluster that grows and shrinks with its work. It needs KubeRay 1.6 or later.
#
#   kubectl create secret generic stepsweep --from-env-file=keys.env    # HF_TOKEN and any API keys
#   kubectl apply -f examples/kuberay/rayjob.yaml
#
# First set the image, which holds stepsweep[cluster] and vLLM, and a storage class that many pods can share.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: stepsweep  # The run and the weights outlive the pods here. Deleting the claim deletes them.
spec:
  accessModes: [ReadWriteMany]
  storageClassName: shared
  resources:
    requests:
      storage: 1Ti
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: stepsweep
spec:
  entrypoint: stepsweep experiment=paper out=/shared/runs/paper
  backoffLimit: 6  # If the head is lost, a new cluster continues the run.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        disable-usage-stats: "true"
      template:
        spec:
          containers:
            - name: head
              image: &image registry.example.com/stepsweep:latest
              env: &env
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: HF_HOME, value: /shared/huggingface}
              envFrom:  # Only the head needs the keys. The sweep passes them on.
                - secretRef: {name: stepsweep}
              resources:
                limits: {cpu: "16", memory: 64Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - &shared {name: shared, persistentVolumeClaim: {claimName: stepsweep}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams:
          num-cpus: "0"  # Only servers run here, so a pod leaves soon after its last server.
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: *env
                resources:  # A pod must have as many GPUs as the widest model needs.
                  limits: {cpu: "16", memory: 192Gi, nvidia.com/gpu: 2}
                volumeMounts:
                  - {name: shared, mountPath: /shared}
                  - {name: memory, mountPath: /dev/shm}
            volumes:
              - *shared
              - {name: memory, emptyDir: {medium: Memory}}
