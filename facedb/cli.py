"""The `facedb` command. It imports only the command that it runs, so that help and the file tools start at once."""

import os
import sys
from importlib import import_module

from facedb import __version__
from facedb.locations import default_data_dir

HELP = """\
usage: facedb COMMAND [options]      (facedb COMMAND --help says more)

Run the system
  demo              start a simulated study, with an account for each role
  serve             start a real installation: the web server and its workers
  workers           start workers alone, to add a machine to an installation
  backup            write the whole installation to one encrypted file, while people work
  restore           restore a backup into an empty installation, on SQLite or PostgreSQL
  verify            check the database, files, datasets and audit trail, or a backup

Work on files, with no database
  landmark          find the landmarks of 3D scans or photographs, and write them as CSV
  asymmetry         measure the asymmetry of 3D scans by every method, and write it as CSV
  cephalometry      give the cephalometric analyses of a table of lateral landmarks, as CSV
  train             train a model on a folder of scans and a table of their landmarks
  evaluate          score a model on a folder of scans and a table of their landmarks
  palsy             measure a facial palsy in photographs, clips or landmark files
  analyse           run a statistical method on a table
  convert           convert landmarks from one file format to another

Work on a study
  ingest            add scans from files, folders or zips
  import-subjects   add subjects, visits, consent and covariates from a table or a REDCap export
  import-landmarks  add landmarks as annotations, from a table or from other programs' files
  dataset           freeze a cohort; compare, analyse and export datasets
  erase             show what used a subject, and erase them for good
  apply-erasures    erase and withdraw again the subjects in a log of erasures
  history           export the audit trail, in a form that an auditor can check
  changepassword    set an account's password
  reset-second-factor
                    turn off an account's two-factor sign-in, after a lost phone

Data lives in FACEDB_DATA_DIR. Django's own commands (migrate, check, shell) work too.
"""
FILE_COMMANDS = {"analyse": "facedb.management.analyse"} | {
    name: f"landmarking.commands.{name}"
    for name in ("landmark", "asymmetry", "cephalometry", "train", "evaluate", "palsy", "convert")
}


def main(argv: list[str] | None = None) -> int:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help", "help"):
        print(HELP, end="")
        return 0
    if command == "--version":
        print(f"facedb {__version__}")
        return 0
    if command in FILE_COMMANDS:
        return import_module(FILE_COMMANDS[command]).main(arguments)
    if command == "test":
        print("The tests are not installed. In a clone of the project, run: python3 manage.py test", file=sys.stderr)
        return 2
    if command == "demo":
        # Simulated data must not land in the real installation by default.
        os.environ.setdefault("FACEDB_DATA_DIR", f"{default_data_dir()}-demo")

    os.umask(0o077)  # the database and what is exported from it are for this user alone
    os.environ["DJANGO_SETTINGS_MODULE"] = "facedb.settings"
    from django.core.management import execute_from_command_line

    name = command.replace("-", "_")
    execute_from_command_line(["facedb", name, *arguments])
    return 0
