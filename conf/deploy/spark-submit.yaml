project: sales
source: {url: "jdbc:postgresql://db.example.com:5432/shop", user: reader, password: "${SHOP_PASSWORD}"}
landing: {path: "hdfs://namenode:8020/sales/landing"}
storage: {path: "hdfs://namenode:8020/sales/storage", database: sales}
queue: etl
schedule: "*/15 * * * *"
deploy: {master: yarn, spark_version: 3.5.10, python: "3.11", cpu: x86_64}
