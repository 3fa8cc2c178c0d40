"""A daily backfill on Airflow 3. The task's XCom is the JSON summary."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

with DAG(
    "sihd_backfill",
    schedule=CronDataIntervalTimetable("0 0 * * *", "UTC"),
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=True,
    max_active_runs=1,  # each day continues from the state of the day before
):
    BashOperator(
        task_id="backfill",
        bash_command='sihd backfill --config /etc/sihd/job.toml --start "$START" --end "$END"',
        env={"START": "{{ data_interval_start.isoformat() }}", "END": "{{ data_interval_end.isoformat() }}"},
        append_env=True,
        depends_on_past=True,
        retries=2,
    )
