from graphhalf.cli.main import run

run()
