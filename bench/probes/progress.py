"""One pass over the cases, which takes each as far as the replies on disk allow."""

from pathlib import Path

from pith.session.tokens import count_tokens
from probes.cases import Case
from probes.checkpoints import checkpoint_path, make_checkpoint
from probes.examining import answer, examine, grade
from probes.parts import Folder, ProbeError
from probes.scores import Score
from probes.systems import WHOLE_SYSTEMS


class Progress:
    """A value that is None waits for a reply. An error holds up only what depends on it."""

    def __init__(self, path: Path, cases: list[Case], systems: list[str]):
        self.folder = Folder(path)
        self.errors: list[str] = []
        self.scores: list[Score] = []
        self._cases, self._systems = cases, systems
        self._questions = {}  # By the name of the case.
        self._checkpoints = {}  # By the name of the case and the system.

    def advance(self):
        for case in filter(self._systems_of, self._cases):
            earlier = [self._questions[step.name] for step in case.steps[:-1]]
            self._questions[case.name] = self._attempt(examine, case, earlier)
            for system in self._systems_of(case):
                self._checkpoints[case.name, system] = self._compact(case, system)
            if case.is_scored and self._questions[case.name]:
                self._score(case, self._questions[case.name])

    def _systems_of(self, case):
        fitting = [s for s in self._systems if (s in WHOLE_SYSTEMS) == case.is_whole]
        return [s for s in fitting if not (case.is_in_chain and s == "transcript")]

    def _compact(self, case, system):
        previous = case.previous and self._checkpoints[case.previous.name, system]
        if case.previous and not previous:
            checkpoint_path(self.folder, case, system).unlink(missing_ok=True)
            return None
        return self._attempt(make_checkpoint, case, system, previous)

    def _score(self, case, questions):
        answers = dict.fromkeys(self._systems_of(case))
        for system in answers:
            if checkpoint := self._checkpoints[case.name, system]:
                answers[system] = self._attempt(answer, case, system, checkpoint.text, questions)
        if not all(answers.values()):
            return
        for system, rights in (self._attempt(grade, case, questions, answers) or {}).items():
            grades = [(q.category, right) for q, right in zip(questions, rights, strict=True)]
            checkpoints = [self._checkpoints[step.name, system] for step in case.steps]
            kinds = [kind for checkpoint in checkpoints for kind in checkpoint.request_kinds]
            tokens = count_tokens(checkpoints[-1].text)
            self.scores.append(Score(case, system, grades, tokens, kinds))

    def _attempt(self, function, *arguments):
        try:
            return function(self.folder, *arguments)
        except ProbeError as error:
            self.errors.append(str(error))
            return None
