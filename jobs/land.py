"""Copy the source database into the landing zone: spark-submit --packages <Delta> jobs/land.py -c lakestow.yaml"""

from lakestow.cli.main import land

if __name__ == "__main__":
    land()
