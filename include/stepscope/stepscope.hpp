#pragma once

#include "stepscope/device_memory_observer.hpp"
#include "stepscope/error.hpp"
#include "stepscope/observer.hpp"
#include "stepscope/profiler_observer.hpp"
#include "stepscope/run.hpp"
#include "stepscope/schedule.hpp"
#include "stepscope/tensorboard_observer.hpp"
