from jsdm.cli import app

app(prog_name="jsdm")
