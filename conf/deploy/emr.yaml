project: sales
source: {url: "jdbc:mysql://db.example.com:3306/shop", user: reader, password: "${SHOP_PASSWORD}"}
landing: {path: "s3://example-lake/sales/landing"}
storage: {path: "s3://example-lake/sales/storage", database: sales}
deploy: {upload_to: "s3://example-lake/sales/job"}
