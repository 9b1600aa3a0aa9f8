#!/usr/bin/env bash
# Usage: submit.sh [land|store|compact|verify|erase|run] [its options]. SUBMIT_OPTIONS adds options for spark-submit.
set -euo pipefail
cd "$(dirname "$0")"
job=run
case "${1:-}" in land|store|compact|verify|erase|run) job=$1 && shift ;; esac

exec 9>submit.lock
flock -n 9 || { echo "A job from this folder is still running." >&2 && exit 1; }
secrets=$(mktemp -d)
trap 'rm -rf "$secrets"' EXIT
for name in SHOP_PASSWORD; do printf '%s\n' "${!name:?is not set}" >"$secrets/$name"; done
# shellcheck disable=SC2086
"${SPARK_HOME:+$SPARK_HOME/bin/}spark-submit" \
  --master yarn --deploy-mode cluster --name lakestow-sales \
  --packages io.delta:delta-spark_2.12:3.3.3,org.apache.spark:spark-avro_2.12:3.5.10 \
  --archives 'lakestow_libs.tar.gz#lakestow_libs' --files lakestow.yaml,"$secrets/SHOP_PASSWORD" \
  --conf spark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension \
  --conf spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog \
  --conf spark.driver.memory=2g \
  --conf spark.executorEnv.PYTHONPATH=lakestow_libs \
  --conf spark.pyspark.python=python3.11 \
  --conf spark.yarn.maxAppAttempts=1 \
  --conf spark.yarn.queue=etl \
  ${SUBMIT_OPTIONS:-} "$job.py" -c lakestow.yaml --secrets . "$@"
