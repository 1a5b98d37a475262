"""The probe test, which measures how much of the dropped history a checkpoint keeps.

Four parts are played, each by a model that starts fresh and reads one request:

    examiner     reads the history and writes questions, each with a gold answer
    summarizer   answers the request that real Pi sends when it compacts (one for each system)
    reader       answers the questions from the checkpoint alone (one for each system)
    grader       compares the shuffled, unnamed answers with the gold answers

All state is in one folder, so a run can stop wherever a reply is missing and go on later:

    <case>/examiner/                  Each part has a request.txt, and gets a reply.txt.
    <case>/<system>-summarizer-<n>/
    <case>/<system>-reader/
    <case>/grader-<digest>/           The digest is of the answers that it grades.
    <case>/<system>-session/          The compacted session, from which a chain goes on.
    <case>/<system>-checkpoint.md

Nothing here prints a question or an answer, because whoever writes a system's prompt must not
see them. That holds for error messages too.
"""
