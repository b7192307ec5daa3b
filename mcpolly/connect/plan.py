"""Work out every change that connecting or disconnecting makes, before making any."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcpolly.connect import files
from mcpolly.connect.clients import CLIENTS
from mcpolly.connect.document import Document, Step
from mcpolly.connect.files import Change, Content, Trouble
from mcpolly.connect.record import Edited, Record, Residue
from mcpolly.connect.setup import NOWHERE, Setup, repository_of
from mcpolly.hook.connections import Connection, saved_in
from mcpolly.hook.spool import Spool
from mcpolly.hook.stops import StopStore


@dataclass
class Plan:
    changes: list[Change]
    notes: list[str] = field(default_factory=list)
    spare_folders: list[Path] = field(default_factory=list)
    spool: Spool | None = None

    def carry_out(self) -> None:
        files.carry_out(self.changes)
        if self.spool:
            shutil.rmtree(self.spool.folder, ignore_errors=True)
        for folder in sorted(self.spare_folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()


class Installation:
    """One client, for the user or for one project."""

    def __init__(self, client: str, project: Path | None) -> None:
        self._client, self._project = client, project
        self._folder = CLIENTS[client].folder()
        home = Path.home().resolve()
        if project in (home, self._folder.parent.resolve()):
            raise Trouble(f"{project} holds your user settings. Run --project in a project.")
        usual = project is None and self._folder.name == CLIENTS[client].FOLDER
        usual = usual and self._folder.parent.resolve() == home
        place = hashlib.sha256(bytes(project or self._folder)).hexdigest()[:8]
        self.saved_as = saved_in() / (f"{client}.json" if usual else f"{client}-{place}.json")
        self.record = Record.load(self.saved_as)

    def connecting(self, connection: Connection) -> Plan:
        """It starts from the files as they would be without us, so it can be repeated."""
        self._refuse_overlap()
        originals = self._originals()
        setup, documents = self._set_up(connection, originals)
        wanted, edited = dict(originals), []
        for path, document in documents.items():
            now = files.read(path)
            original = originals.get(path, now)
            text = now.text if document.says_the_same_as(now.text) else document.text
            mode = files.usual_mode() if now.mode is None else now.mode
            if connection.key in text:
                mode &= 0o700
                setup.notes += self._vet_holder(path)
            wanted[path] = replace(now, text=text, mode=mode)
            undone = _undone(document.path, text, document.steps).text
            residue = Residue.between(undone, original.text)
            steps = document.steps
            edited += [Edited(name=document.path, mode=original.mode, steps=steps, residue=residue)]
        if (
            self.record
            and (self.record.url, self.record.key) == connection
            and not _changes(wanted)
        ):
            return Plan([], setup.notes)
        missing = {
            it for path in (self.saved_as, *wanted) for it in path.parents if not it.exists()
        }
        record = Record(
            **connection._asdict(),
            client=self._client,
            folder=self._folder,
            project=self._project,
            files=edited,
            made_folders=sorted(missing.union(self.record.made_folders if self.record else ())),
        )
        saved = {self.saved_as: Content(record.model_dump_json(), 0o600)}
        return Plan(_changes(saved | wanted), setup.notes)

    def disconnecting(self) -> Plan:
        stop_paths = self._list_stop_paths()
        restored = self._swept() if self.record is None else self._originals()
        plan = Plan(_changes(restored | dict.fromkeys([self.saved_as, *stop_paths], Content())))
        if stop_paths:
            plan.notes.append(f"Stops that the hook remembers are cleared: {len(stop_paths):,}.")
        if self.record is None:
            return plan
        plan.spare_folders = self.record.made_folders
        users = [(it.client, it.url) for it in Record.load_all()]
        if users.count((self._client, self.record.url)) == 1:
            plan.spool = Spool(self._client, self.record.url)
            if waiting := len(plan.spool.names()):
                plan.notes.append(f"Events not yet sent are discarded: {waiting:,}.")
        return plan

    def _list_stop_paths(self) -> list[Path]:
        """Return the client's remembered stops, except those of its other connections' keys."""
        other_keys = [
            record.key
            for record in Record.load_all()
            if record.client == self._client and record != self.record
        ]
        return StopStore(self._client).list_paths(excluded_keys=other_keys)

    def _set_up(
        self, connection: Connection, originals: dict[Path, Content]
    ) -> tuple[Setup, dict[Path, Document]]:
        documents: dict[Path, Document] = {}

        def open_(name: Path) -> Document:
            content = files.read(name)
            path = name.resolve()
            return documents.setdefault(path, Document(name, originals.get(path, content).text))

        setup = Setup(self._client, self._folder, self._project, connection, self.saved_as, open_)
        CLIENTS[self._client].set_up(setup)
        return setup, {path: it for path, it in documents.items() if it.steps}

    def _originals(self) -> dict[Path, Content]:
        originals = {}
        for edited in self.record.files if self.record else ():
            if not (now := files.read(edited.name)).exists:
                continue
            undone = _undone(edited.name, now.text, edited.steps)
            text = edited.residue.original(undone.text)
            if text is not None:
                original = replace(now, text=text, mode=edited.mode)
            elif edited.mode is None and undone.is_empty():
                original = Content()
            else:
                original = replace(now, text=undone.text)
            originals[edited.name.resolve()] = original if original.exists else Content()
        return originals

    def _swept(self) -> dict[Path, Content]:
        """With no record, as when dotfiles came from another machine: all that looks like ours."""
        _, found = self._set_up(NOWHERE, {})
        swept = {}
        for path, document in found.items():
            now = files.read(path)
            steps = [it.model_copy(update={"previous": None, "found": 0}) for it in document.steps]
            left = Document(document.path, now.text)
            left.undo(steps, whatever_the_value=True)
            if now.text.count("mcpolly") != left.text.count("mcpolly"):
                swept[path] = replace(now, text=left.text)
        return swept

    def _refuse_overlap(self) -> None:
        for other in Record.load_all():
            if (other.client, other.folder) != (self._client, self._folder):
                continue
            if self._project and other.project is None:
                where, how = "for your user", "`"
            elif self._project is None and other.project and other.project.exists():
                where, how = f"in {other.project}", " --project` there"
            else:
                continue
            raise Trouble(
                f"{self._client} is already connected {where}, and two sets of hooks would report "
                f"everything twice. First run `mcpolly disconnect {self._client}{how}."
            )

    def _vet_holder(self, path: Path) -> list[str]:
        if self._project and path.is_relative_to(self._project):
            raise Trouble(
                f"{path} would hold the key, and is inside the project. Connect without --project."
            )
        if repository := repository_of(path):
            return [
                f"{path} holds the key, and is in the repository {repository}. Do not commit it."
            ]
        return []


def _undone(name: Path, text: str, steps: list[Step]) -> Document:
    document = Document(name, text)
    document.undo(steps)
    return document


def _changes(wanted: dict[Path, Content]) -> list[Change]:
    changes = (Change(path, files.read(path), after) for path, after in wanted.items())
    return [it for it in changes if it.before != it.after]
