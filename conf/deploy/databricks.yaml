project: sales
landing: {path: /Volumes/main/sales/lake/landing, producer: dms}
storage: {path: /Volumes/main/sales/lake/storage, database: main.sales}
schedule: "0 6 * * 1-5"
