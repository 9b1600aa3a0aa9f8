bundle:
  name: lakestow-sales
sync:
  include:
  - lakestow.yaml
resources:
  jobs:
    lakestow_sales:
      name: lakestow-sales
      max_concurrent_runs: 1
      queue:
        enabled: false
      schedule:
        quartz_cron_expression: 0 0 6 ? * MON,TUE,WED,THU,FRI
        timezone_id: UTC
      environments:
      - environment_key: main
        spec:
          environment_version: '4'
          dependencies:
          - ./lakestow-0.1.0.dev0-py3-none-any.whl
      tasks:
      - task_key: run
        python_wheel_task:
          package_name: lakestow
          entry_point: run
          parameters:
          - -c
          - ${workspace.file_path}/lakestow.yaml
        max_retries: 0
        environment_key: main
        disable_auto_optimization: true
