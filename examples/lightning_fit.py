"""Lightning, with five windows of operators and with timings in its logger.

python examples/lightning_fit.py && stepscope report runs/lightning
"""

import lightning
import torch

import stepscope
from stepscope.integrations.lightning import StepscopeCallback, StepscopeProfiler


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(
            torch.nn.Linear(64, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1)
        )

    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.net(batch), batch.sum(1, keepdim=True))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    schedule = stepscope.schedule(wait=2, warmup=1, active=3, repeat=5)
    trainer = lightning.Trainer(
        max_epochs=2,
        log_every_n_steps=10,
        profiler=StepscopeProfiler("runs/lightning", schedule=schedule, row_limit=8),
        callbacks=[StepscopeCallback()],
    )
    trainer.fit(Regression(), torch.utils.data.DataLoader(torch.randn(640, 64), batch_size=32))
