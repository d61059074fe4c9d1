from sovereign import run

run()
