# Made by lakestow deploy from emr-serverless.yaml. Change that, and deploy again.
project: sales
landing:
  path: s3://example-lake/sales/landing
  producer: replicate
storage:
  path: s3://example-lake/sales/storage
  database: sales
