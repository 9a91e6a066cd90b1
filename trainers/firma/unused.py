"""The keys that FIRMA, an ablation of it or a baseline has no use for."""

from trainers.contract.settings import SCRATCH, Decoding
from trainers.contract.unused import Rule, given_model, no_samples, one_beam, table
from trainers.firma.settings import ABLATIONS, CURRICULUM, SIDE_LOSSES, FirmaSettings

OF_TRAINING = (
    "train model.lora_rank model.lora_alpha model.dropout model.ablation model.without model.weights "
    "model.round_trip model.decode_every model.lean model.curriculum"
)
OF_A_LOCAL_MODEL = "model.vocabulary model.revision model.quantization eval.precision eval.length_penalty"


def _shape(settings: FirmaSettings) -> list[Rule]:
    is_given, _, why = tokenizer = given_model(settings, "model.vocabulary")
    parts = settings.parts()
    return [
        tokenizer,
        (is_given and not (parts or settings.has_validity_head()), "model.width", f"{why}, with no layers added"),
        (is_given and "semantic" not in parts, "model.layers model.heads", f"{why}, with no semantic layer"),
        (settings.name == SCRATCH, "model.lora_rank model.lora_alpha", "a model from scratch has no adapter"),
        (not settings.lora_rank, "model.lora_alpha", "model.lora_rank is 0"),
        (not (parts or settings.has_adapter()), "model.dropout", "there is no adapter, and no part of FIRMA"),
        (settings.ablation == "base_only", "model.without", "model.ablation=base_only has no parts"),
    ]


def _training(settings: FirmaSettings) -> list[Rule]:
    losses, gone = settings.loss_weights(), ABLATIONS[settings.ablation]
    ablated = f"model.ablation={settings.ablation} leaves it out"
    return [
        *((name in gone, f"model.weights.{name}", ablated) for name in SIDE_LOSSES),
        (CURRICULUM in gone, "model.curriculum", ablated),
        ("router" not in settings.parts(), "model.weights.complexity", "the model has no router"),
        ("round_trip" not in losses, "model.round_trip", "there is no round-trip loss"),
        ("validity" not in losses, "model.lean", "there is no validity loss; eval.lean is for scoring"),
        (not losses.keys() & {"round_trip", "validity"}, "model.decode_every", "no loss needs decoding"),
        (
            len(settings.curriculum.levels) == 1,
            "model.curriculum.tolerance model.curriculum.replay_share",
            "with one of model.curriculum.levels there is no replay",
        ),
        (not settings.curriculum.replay_share, "model.curriculum.tolerance", "model.curriculum.replay_share is 0"),
    ]


def unused_keys(settings: FirmaSettings, decoding: Decoding) -> dict[str, str]:
    return table(
        (settings.baseline, OF_TRAINING, "model.baseline=true trains nothing"),
        (settings.endpoint, OF_A_LOCAL_MODEL, "the model runs at model.endpoint"),
        (not settings.endpoint, "eval.endpoint", "model.endpoint is not set"),
        *_shape(settings),
        *_training(settings),
        (not decoding.check_lean, "eval.lean", "Lean checks nothing that is written (eval.check_lean)"),
        (
            not decoding.check_lean and decoding.select == "greedy",
            "eval.samples eval.sample_seed eval.temperature",
            "no sample would be checked or chosen (eval.select)",
        ),
        no_samples(decoding),
        one_beam(decoding),
    )
