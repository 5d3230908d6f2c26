import subprocess
import sys

NOISY_COMMAND = """
import logging
from notion_search_assets import cli

@cli.app.command()
def noisy():
    logging.info("as py4j logs")
    logging.getLogger("elastic_transport.transport").warning("Retrying", exc_info=OSError())
    logging.getLogger("notion_search_assets.lexical").info("Restoring")

cli.main()
"""


def test_only_the_products_own_log_reaches_the_terminal():
    done = subprocess.run([sys.executable, "-c", NOISY_COMMAND, "noisy"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "Restoring\n")
