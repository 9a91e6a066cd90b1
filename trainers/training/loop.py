"""The one training loop. It never asks which family it runs."""

import dataclasses
import gc
import math
import sys
import time
import typing

import numpy as np
import torch
from safetensors import SafetensorError

from data_pipeline.core.errors import InputError, MicroBatchError, RunError, is_disk_full, naming_lack_of_memory
from data_pipeline.core.hashing import digest
from data_pipeline.core.shards import Indices, Shards, sample_positions
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.phase import Phase, Selection, Step, TrainingState
from trainers.modeling.deferred import load_onto
from trainers.modeling.hardware import choose_precision, chosen_kernels
from trainers.modeling.process_state import no_hub_kernels
from trainers.training import phase_data
from trainers.training.checkpoints.engine_state import EngineState
from trainers.training.checkpoints.marker import Position
from trainers.training.checkpoints.reader import Checkpoint
from trainers.training.checkpoints.store import Checkpoints
from trainers.training.engine import Engine
from trainers.training.events import Event, Report
from trainers.training.group import Group
from trainers.training.history import History, HistoryLine, Validation
from trainers.training.job import PAUSED, ROUND_REPORT, ROUNDS, TrainingJob, finite, perplexity
from trainers.training.loading.models import Models
from trainers.training.resources.flops import device_peak
from trainers.training.resources.trace import Trace
from trainers.training.schedule import rate_factor
from trainers.training.stepping.micro_batch import MicroBatch, ways_to_fit
from trainers.training.stepping.stepper import Outcome, Stepper
from trainers.training.stepping.trial import try_largest_batch


def train(job: TrainingJob, group: Group, report: Report = lambda event: None) -> bool:
    """Train from the last checkpoint in `job.output` and export the best model. False if it stopped or waits.

    After a MicroBatchError on one of several workers, the launcher must end them all and call it again.
    """
    job.settings.check_workers(group.size)
    group.require_shared(job.output)
    gpus = [group.device] if group.device.type == "cuda" else []
    no_room = naming_lack_of_memory(
        f"No smaller micro-batch can help. {ways_to_fit(job.settings, in_a_pass=False)}"
    )
    try:
        with no_room, no_hub_kernels(), chosen_kernels(job.settings.tf32), torch.random.fork_rng(gpus):
            return _train_until_it_fits(job, group, report)
    except (OSError, SafetensorError) as error:
        if not is_disk_full(error):
            raise
        disk = f"of {job.output}" if job.output.is_local else f"of worker {group.rank}'s temporary folder"
        raise RunError(
            f"The disk {disk} is full. Finished checkpoints are kept: make room, and run the command again."
        ) from error


def _train_until_it_fits(job: TrainingJob, group: Group, report: Report) -> bool:
    while True:
        try:
            return _Training(job, group, report).run()
        except MicroBatchError as error:
            if group.size > 1:
                raise
            report({"event": "micro_batch", "tokens": error.tokens, "ran_out": True})
        gc.collect()  # only here, since the error's traceback holds the old engine


class _Training:
    def __init__(self, job: TrainingJob, group: Group, report: Report) -> None:
        precision = choose_precision(job.settings.precision, group.device)
        family = dataclasses.replace(job.family, device=str(group.device), precision=precision)
        self.job, self.group, self._report = dataclasses.replace(job, family=family), group, report
        self.settings, self.phases = job.settings, family.phases()
        self.tokenizer = Tokenizer(job.tokenizer.fetch())
        self.examples, self.valid = Shards(job.train), Shards(job.valid)
        limit = min(filter(None, [job.valid_limit, job.settings.validate_rows]), default=None)
        self.valid_positions = sample_positions(len(self.valid), limit, job.valid_seed)
        self.history = History(job.output)
        self.trace = Trace(job.output if job.settings.profile and group.leads else None)
        peaks = group.gather([device_peak(group.device, precision, job.settings.tf32) or math.nan])
        self.peak_flops = finite(float(peaks.sum()))
        self.checkpoints = Checkpoints(job.output / "checkpoints", group, job.settings.keep_checkpoints)
        self.models = Models(self.job, self.tokenizer, self.checkpoints, group)
        data = digest(self.examples.checksum(), self.valid.checksum()) if group.leads else ""
        position, self.passed_over = self.checkpoints.latest(len(self.history))
        self.position = position or Position(job.seed, data)
        if group.from_leader(self.position.data != data):
            raise InputError(f"output={job.output}: its checkpoints were trained on other examples than these.")
        if group.leads:
            self.history.rewind(self.position.step)
            if not position:
                (job.output / ROUNDS).remove()  # they were made by a model that is gone

    def report(self, event: Event) -> bool:
        return self.group.leads and bool(self._report(event))

    def run(self) -> bool:
        self.report({"event": "start", "step": self.position.step, "passed_over": self.passed_over})
        while self._enter_next_phase():
            if not self._run_phase(self.phases[self.position.phase]):
                self._export_if_paused()
                return False
        self._export()
        return True

    def _enter_next_phase(self) -> bool:
        at = self.position
        if not at.phase_over:
            return True
        if at.phase + 1 == len(self.phases) or at.step == self.settings.max_steps:
            return False
        if at.phase_step:
            at.results[self.phases[at.phase].name] = at.latest_losses
        at.phase, at.phase_step, at.phase_over, at.validations_since_best = at.phase + 1, 0, False, 0
        return True

    def _run_phase(self, phase: Phase) -> bool:
        """A phase starts from the last checkpoint, as a resumed run does, so the two cannot drift apart."""
        chosen = self._select(phase)
        if chosen is None or not (len(chosen.train) and self._most_steps(phase, chosen)):
            self.position.phase_over = True
            return True
        if self.position.step == self.job.pause_at or self._waits_for_interlude(phase):
            return False
        engine = self._new_engine(phase)
        try:
            stepper = self._new_stepper(engine, phase)
            data = self._data_of(phase, stepper)
            if not len(data):
                self.position.phase_over = True
                return True
            if not phase.select:
                chosen = dataclasses.replace(chosen, train=np.arange(len(data)))
            try_largest_batch(stepper, data, chosen.train)
            self._restore_optimizer(engine, phase)
            if self.position.phase_step == 0 and not (phase.keeps_best and self.position.step):
                self.position.initial_loss = self._validate(stepper, chosen.valid)["valid_loss"]
            return self._run_steps(phase, stepper, data, chosen)
        finally:
            self.checkpoints.salvage()
            self.trace.close()
            # Closing waits for the device, where a collective may be waiting for a worker that has failed.
            if self.group.size == 1 or not isinstance(sys.exception(), MicroBatchError):
                engine.close()

    def _waits_for_interlude(self, phase: Phase) -> bool:
        """If so, the model so far is exported for it."""
        at = self.position
        if not phase.interlude or self.group.from_leader((self.job.round(at.phase) / ROUND_REPORT).exists()):
            return False
        if at.phase_step:
            raise InputError(f"{self.job.round(at.phase)} is gone, and the checkpoints were trained on its rows.")
        self.models.export(at.best_step or at.step, self.job.round(at.phase - 1), {"steps": at.step})
        self.report({"event": "interlude", "phase": at.phase})
        return True

    def _select(self, phase: Phase) -> Selection | None:
        at = self.position
        so_far = at.step - at.phase_step, at.results, (self.job.seed, at.phase)
        state = TrainingState(self.examples, self.valid, self.valid_positions, self.settings, *so_far)
        return phase_data.selection(phase, state)

    def _most_steps(self, phase: Phase, chosen: Selection) -> int:
        most = self.settings.max_steps
        return min(int(phase.max_share * most), phase.max_steps or most, chosen.max_steps)

    def _run_steps(self, phase: Phase, stepper: Stepper, data: Shards, chosen: Selection) -> bool:
        at, settings = self.position, self.settings
        order = phase_data.batch_order(phase, data, chosen, settings.batch_size, (self.job.seed, at.phase))
        epochs, patience = phase.epochs or settings.epochs, phase.patience or settings.patience
        limits = [
            settings.max_steps - (at.step - at.phase_step),
            self._most_steps(phase, chosen),
            (epochs or 0) * order.steps_per_epoch,
        ]
        length = min(limit for limit in limits if limit)
        assert settings.learning_rate
        warmup = max(settings.warmup_steps, int(settings.warmup_share * length)) * self._starts_afresh(phase)
        validate_every = settings.validate_every or settings.validate_epochs * order.steps_per_epoch
        last_step = at.step - at.phase_step + length
        self.report({"event": "phase", "name": phase.name, "step": at.step, "last_step": last_step})
        if at.phase_step == 0 and not phase.keeps_best:
            at.best_step = at.best_loss = None  # another phase's loss is on another scale
        while not at.phase_over:
            at.step, at.phase_step = at.step + 1, at.phase_step + 1
            rate = settings.learning_rate * rate_factor(settings.schedule, at.phase_step, warmup, length)
            batch, epoch = order.batch(at.phase_step - 1), (at.phase_step - 1) // order.steps_per_epoch + 1
            validates = at.phase_step % validate_every == 0 or at.phase_step == length
            after = None if validates else chosen.train[order.batch(at.phase_step)]
            with self.trace.step(at.step, last_step):
                started = time.perf_counter()
                outcome = stepper.train(data, chosen.train[batch], at.step, rate, after)
                line = self._line_of(outcome, stepper, epoch, time.perf_counter() - started)
            if validates:
                line = {**line, **self._validate(stepper, chosen.valid)}
                at.latest_losses = line["valid_losses"]
                note_validation(at, line["valid_loss"])
            at.phase_over = at.phase_step == length or at.validations_since_best == patience
            if self.group.leads:
                self.history.append(line)
            stop = bool(self.group.from_leader(self.report({"event": "step", "line": line})))
            stop = stop or (at.step == self.job.pause_at and not at.phase_over)
            if stop or at.phase_over or at.best_step == at.step or at.step % settings.checkpoint_every == 0:
                self._begin_checkpoint(stepper.engine)
            self._report_saved(self.checkpoints.finish() if stop or at.phase_over else self.checkpoints.poll())
            if stop:
                return False
        return True

    def _line_of(self, outcome: Outcome, stepper: Stepper, epoch: int, seconds: float) -> HistoryLine:
        at, engine, batch, totals = self.position, stepper.engine, outcome.batch, outcome.totals
        step, norm = batch.step, outcome.gradient_norm
        for name, total in totals.sums.items():
            if not math.isfinite(total):
                raise RunError(f"The {name} loss is {total} at step {at.step}. Try a lower train.learning_rate.")
        if math.isfinite(norm):
            at.adam_steps += 1
        elif engine.precision != "fp16":  # fp16 overflows by design, and skips the update to lower its loss scale
            raise RunError(f"The gradient is not finite at step {at.step}. Try a lower train.learning_rate.")
        means = totals.means()
        line: HistoryLine = {
            "step": at.step,
            "loss": sum(step.weights[name] * mean for name, mean in means.items()),
            "losses": means,
            "phase": step.phase,
            "epoch": epoch,
            "learning_rate": engine.learning_rate,
            "gradient_norm": finite(norm),
            "examples": batch.examples,
            "tokens": batch.tokens,
            "tokens_per_second": round(batch.tokens / seconds, 1),
            "seconds": round(seconds, 6),
            "flops": batch.flops or None,
            "mfu": round(batch.flops / seconds / self.peak_flops, 5) if batch.flops and self.peak_flops else None,
            "peak_memory_gib": round(outcome.peak_bytes / (1 << 30), 3),
            "data_wait_share": round(min(outcome.waited / seconds, 1.0), 4),
        }
        if at.step == 1:
            line = {**line, **named_loss("initial_valid", at.initial_loss, stepper.phase)}
        return line

    def _validate(self, stepper: Stepper, positions: Indices) -> Validation:
        def on_progress(done: int) -> None:
            self.report({"event": "validating", "done": done, "total": len(positions)})

        means = stepper.validate(self.valid, positions, on_progress)
        if (judge := stepper.phase.judged_by) not in means:
            raise InputError(f"No validation row counts in the {judge} loss, so no model could be chosen.")
        losses = {name: finite(mean) for name, mean in means.items()}
        return named_loss("valid", finite(means[judge]), stepper.phase) | {"valid_losses": losses}

    def _begin_checkpoint(self, engine: Engine) -> None:
        self._report_saved(self.checkpoints.finish())
        self.position.loss_scale = engine.loss_scale()
        self.checkpoints.begin(engine, self.position, self.history.make_durable)

    def _report_saved(self, step: int | None) -> None:
        if step:
            self.report({"event": "saved", "step": step})

    def _new_engine(self, phase: Phase) -> Engine:
        with self.models.at(self.position.step) as model:
            if phase.begin and self.position.phase_step == 0:
                with torch.no_grad():
                    phase.begin(load_onto(model, self.group.device).eval(), self._first_step(phase))
            model.train()
            if phase.trainable:
                for name, parameter in model.named_parameters():
                    parameter.requires_grad_(phase.trainable(name))
            if not any(parameter.requires_grad for parameter in model.parameters()):
                raise InputError(f"The phase {phase.name} has no trainable parameter.")
            return Engine(model, self.job.family, self.settings, self.group)

    def _new_stepper(self, engine: Engine, phase: Phase) -> Stepper:
        replica = None
        if phase.decodes and self.settings.zero_stage == 3:
            # Workers decode for different numbers of tokens, so they cannot gather weights layer by layer.
            replica = self.models.whole(self.position.step)

        def whole_model() -> torch.nn.Module:
            return EngineState(engine).copy_into(replica) if replica else engine.model

        micro_batch = MicroBatch(self.job.output, self.settings, self.group, self.position.phase, self.report)
        return Stepper(engine, self.job.family, phase, self._first_step(phase), micro_batch, whole_model)

    def _first_step(self, phase: Phase) -> Step:
        seed, group = (self.job.seed, self.position.phase), self.group
        step = Step(phase.name, 0, wanted_losses(phase), self.tokenizer, group.device, seed, group)
        return dataclasses.replace(step, examples=self.examples)

    def _starts_afresh(self, phase: Phase) -> bool:
        return phase.fresh_optimizer or self.position.step == self.position.phase_step

    def _restore_optimizer(self, engine: Engine, phase: Phase) -> None:
        at = self.position
        goes_on = at.phase_step > 0 or not self._starts_afresh(phase)
        if at.step:
            has_just_begun = phase.begin is not None and at.phase_step == 0
            with Checkpoint(self.checkpoints.at(at.step)) as checkpoint:
                EngineState(engine).restore(checkpoint, with_moments=goes_on, was_changed=has_just_begun)
        at.adam_steps = at.adam_steps if goes_on else 0
        at.trained = list(dict.fromkeys([*at.trained, *engine.trainable]))
        EngineState(engine).set_adam_steps(at.adam_steps)
        engine.set_loss_scale(at.loss_scale)

    def _data_of(self, phase: Phase, stepper: Stepper) -> Shards:
        at = self.position
        folder = self.checkpoints.folder / f"phase-{at.phase}-from-step-{at.step - at.phase_step}"
        files = phase_data.own_files(phase, self.job.train, folder, None if at.phase_step else stepper.context(0))
        return Shards([*files, *self.job.added(at.phase)])

    def _export_if_paused(self) -> None:
        step = self.position.step
        if step == self.job.pause_at:
            self.models.export(step, self.job.output / PAUSED, {"steps": step})

    def _export(self) -> None:
        at = self.position
        if at.step == 0:
            raise RunError("No phase had any rows to train on.")
        if at.best_step is None:
            raise RunError(f"No validation loss up to step {at.step} was finite, so no model is the best.")
        last = self.phases[at.phase]
        summary = {
            "steps": at.step,
            "best_step": at.best_step,
            **named_loss("best_valid", at.best_loss, last),
            **named_loss("initial_valid", at.initial_loss, last),
            "valid_examples": len(self.valid_positions),
            "phases": len(self.phases),
        }
        self.models.export(at.best_step, self.job.output, summary)


def wanted_losses(phase: Phase) -> dict[str, float]:
    wanted = {name: weight for name, weight in phase.weights.items() if weight}
    if not wanted:
        raise InputError(f"Every loss of the phase {phase.name} has weight 0.")
    return wanted


def named_loss(name: str, loss: float | None, phase: Phase) -> Validation:
    about = {"judge": phase.judge} if phase.judge else {f"{name}_perplexity": perplexity(loss)}
    return typing.cast("Validation", {f"{name}_loss": loss, **about})


def note_validation(at: Position, loss: float | None) -> None:
    """Keep the best step so far. A loss that is not finite comes as None, and never wins."""
    if loss is not None and (at.best_loss is None or loss < at.best_loss):
        at.best_step, at.best_loss, at.validations_since_best = at.step, loss, 0
    else:
        at.validations_since_best += 1
