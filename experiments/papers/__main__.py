import sys

from cepsim import CepsimError
from experiments.papers.command import make_parser, run

try:
    run(make_parser().parse_args())
except CepsimError as error:
    sys.exit(str(error))
