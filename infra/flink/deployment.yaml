# For the Flink Kubernetes operator. It needs the image built from the Dockerfile here, a claim `sihd-data` that many
# pods can write (ReadWriteMany), and a secret `sihd-kafka` with the key client.properties.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: sihd
spec:
  image: sihd-flink:latest
  flinkVersion: v2_2
  serviceAccount: flink
  flinkConfiguration:
    kubernetes.entry.path: /usr/bin/env  # the image has no entry script
    classloader.parent-first-patterns.additional: pemja.
    taskmanager.numberOfTaskSlots: "1"  # the slots of one TaskManager would share one Python lock
    taskmanager.memory.task.off-heap.size: 1g  # Python lives here
    taskmanager.memory.managed.size: 64m
    execution.checkpointing.dir: file:///data/flink/checkpoints
    execution.checkpointing.savepoint-dir: file:///data/flink/savepoints
    high-availability.type: kubernetes
    high-availability.storageDir: file:///data/flink/ha
  jobManager:
    resource: {memory: 2048m, cpu: 0.5}
  taskManager:
    resource: {memory: 3072m, cpu: 1}
  podTemplate:
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 9999, fsGroup: 9999}
      containers:
        - name: flink-main-container
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: kafka, mountPath: /etc/sihd, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: sihd-data}
        - name: kafka
          secret: {secretName: sihd-kafka}
  job:
    jarURI: local:///opt/flink/lib/flink-python.jar
    entryClass: org.apache.flink.client.python.PythonDriver
    args:
      - -pyclientexec
      - /opt/sihd/bin/python
      - -pym
      - sihd.pipelines
      - run
      - --runner=PyFlink
      - --input=kafka://kafka:9092/readings
      - --kafka_config=/etc/sihd/client.properties
      - --output=/data/out
      - --source_column=device
      - --time_column=at
      - --id_column=id
      - --window=10m
    parallelism: 2
    upgradeMode: savepoint
