"""A two-stage pipeline in the shape of Megatron's loop, with MindSpeed's flags. It needs no GPU.

stepscope run torchrun --nproc-per-node 2 examples/megatron_pipeline.py --profile

Megatron's own schedules need CUDA, so the stages are torch's. In Megatron or MindSpeed, the last
two assignments are all there is to do.
"""

import argparse
import functools
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

from stepscope.integrations.megatron import train_step_wrapper, train_wrapper


@functools.cache
def get_args():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--profile-step-start", type=int, default=4)
    parser.add_argument("--profile-step-end", type=int, default=6)
    parser.add_argument("--profile-ranks", type=int, nargs="*", default=[-1])
    parser.add_argument("--iteration", type=int, default=0, help="as if resumed there")
    parser.add_argument("--train-iters", type=int, default=12)
    parser.set_defaults(pipeline_model_parallel_size=2)
    return parser.parse_args()


class Stage(nn.Linear):
    def forward(self, x):
        time.sleep(0.01 if dist.get_rank() == 0 else 0.02)  # The last stage is the heavier.
        return super().forward(x)


def train_step(schedule, optimizer):
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        schedule.step(torch.randn(8, 16))
    else:
        schedule.step(target=torch.zeros(8, 16))
    optimizer.step()


def train(schedule, optimizer):
    args = get_args()
    for args.curr_iteration in range(args.iteration, args.train_iters):  # noqa: B020
        train_step(schedule, optimizer)
    return args.train_iters


def main():
    dist.init_process_group("gloo")
    model = Stage(16, 16)
    stage = PipelineStage(model, dist.get_rank(), 2, torch.device("cpu"))
    schedule = ScheduleGPipe(stage, n_microbatches=2, loss_fn=nn.functional.mse_loss)
    train(schedule, torch.optim.SGD(model.parameters(), lr=0.01))
    dist.destroy_process_group()


train = train_wrapper(train, get_args)
train_step = train_step_wrapper(train_step, get_args)

if __name__ == "__main__":
    main()
