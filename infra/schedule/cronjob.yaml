# Yesterday (UTC), every night. First: kubectl create configmap sihd --from-file=job.toml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: sihd-backfill
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3 # a retry resumes from the last committed slice
      podFailurePolicy:
        rules:
          - action: FailJob # a wrong call, or too many rejects: a retry would not help
            onExitCodes: { operator: In, values: [2, 3] }
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: sihd
              image: sihd:latest # any image with this package installed
              command: ["/bin/sh", "-c"]
              args:
                - exec sihd backfill --config /etc/sihd/job.toml --start "$(date -u -d yesterday +%F)" --end "$(date -u +%F)"
              resources:
                requests: { cpu: "2", memory: 2Gi }
              volumeMounts:
                - { name: config, mountPath: /etc/sihd }
                - { name: data, mountPath: /data }
          volumes:
            - { name: config, configMap: { name: sihd } }
            - { name: data, persistentVolumeClaim: { claimName: sihd-data } }
