# Every night at 02:00, with the Kubeflow Spark Operator: kubectl apply -f deploy/spark-operator.yaml
apiVersion: sparkoperator.k8s.io/v1beta2
kind: ScheduledSparkApplication
metadata:
  name: novrec
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid  # an object store has no strict locks
  template:
    type: Python
    mode: cluster
    sparkVersion: "4.0.1"
    image: example.com/novrec:1  # from deploy/Dockerfile
    mainApplicationFile: local:///opt/novrec/jobs/run.py
    arguments: [/opt/novrec/conf/nightly.toml, --as-of, yesterday]
    restartPolicy:
      type: Never
    deps:
      packages: ["org.apache.hadoop:hadoop-aws:3.4.1"]  # for s3a:// paths; the version is that of Spark's Hadoop
    sparkConf:
      spark.jars.ivy: /tmp/ivy
      spark.python.daemon.module: novrec.daemon
    driver:
      memory: 4g
      memoryOverhead: 4g  # Python's share
      serviceAccount: spark
    executor:
      instances: 4
      cores: 4
      memory: 4g
      memoryOverhead: 4g
