"""The training loop that both networks share."""

import logging
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

log = logging.getLogger(__name__)
CHECKPOINT_STEPS = 500


def train(
    network: nn.Module, batch_loss: Callable[[], Tensor], *, n_steps: int, rate: float, work: Path, out: Path
) -> None:
    """Run one cycle of AdamW, resuming from the checkpoint in `work` if there is one, and save the weights."""
    network.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, total_steps=n_steps, pct_start=0.06, anneal_strategy="linear", final_div_factor=30
    )
    parts = {"network": network, "optimiser": optimiser, "schedule": schedule}
    checkpoint = work / f"{out.stem}-{n_steps}.checkpoint"
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        torch.set_rng_state(saved.pop("random"))
        for name, state in saved.items():
            parts[name].load_state_dict(state)  # type: ignore[attr-defined]

    total = 0.0
    for step in range(schedule.last_epoch + 1, n_steps + 1):
        loss = batch_loss()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        optimiser.step()
        schedule.step()
        total += loss.item()
        if step % CHECKPOINT_STEPS == 0:
            log.info("%s: step %d of %d, loss %.4f", out.stem, step, n_steps, total / CHECKPOINT_STEPS)
            total = 0.0
            state = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
            torch.save(state | {"random": torch.get_rng_state()}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
    save_file({name: tensor.contiguous() for name, tensor in network.state_dict().items()}, out)
