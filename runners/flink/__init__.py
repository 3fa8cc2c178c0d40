"""The job on Apache Flink, through PyFlink. Importing this package needs neither Flink nor Java."""
