project: sales
landing: {path: "s3://example-lake/sales/landing", producer: replicate}
storage: {path: "s3://example-lake/sales/storage", database: sales}
deploy: {upload_to: "s3://example-lake/sales/job", role: "arn:aws:iam::123456789012:role/lakestow"}
