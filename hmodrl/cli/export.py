"""hmodrl export"""

from hmodrl.cli.saved import hierarchy_parser, parse
from hmodrl.errors import UserError
from hmodrl.run.review import AGENT, export, to_minari


def main(arguments: list[str]) -> None:
    parser = hierarchy_parser("export")
    parser.add_argument("-o", "--output", metavar="FILE", help=f"where to write it (default: RUN/{AGENT})")
    parser.add_argument("--minari", metavar="ID", help="write the run's kept experience as a Minari dataset instead")
    args = parse(parser, arguments)
    if args.minari and (args.output or args.overrides or args.force or args.point is not None):
        raise UserError("--minari writes the experience as it is, among Minari's datasets, and takes no other option.")
    if args.minari:
        print(f"Minari dataset {args.minari}: {to_minari(args.run, args.minari)}")
        return
    print(f"ONNX: {export(args.run, args.output, args.overrides, args.trust, args.point, args.force)}")
