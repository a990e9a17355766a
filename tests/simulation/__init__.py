"""A whole cluster, simulated: people, pipelines and controllers change it, and oracles judge what undrift does to it.

    explore, tally               running seeds, and what a run must have exercised
    story, stage                 one seed's plot, and what each strand of it is played on
    episodes, edits              what can happen: in several steps, or in one
    hands, oncall                the calls that the cast makes, and the operator's commands
    layouts                      the accounts that stories start from
    world, workers, weather      delivery, simulated time, and how well AWS behaves
    cloud, replies               moto with the sandbox's gaps, and its replies kept for speed and for stale reads
    state, calls                 the account as items, and the items that a call names
    record, baseline             what really happened, and what each item ought to be
    packets, harms               what a change does to the cluster
    safety, liveness, holds      the oracles, and the reasons for which drift may stay

The oracles see AWS's state, the calls made and the alerts published. They never read the table, and share no code
with the engine. `python -m tests.simulation --replay SEED` prints one story.

A new kind needs a reader in `state`, calls in `hands` and an edit in `edits`.
A new layout is one of the sandbox's, or a method in `layouts`.
Not covered here: throttling and killed workers, which the schedules have; edits to prefix lists and VPC endpoints.
"""
