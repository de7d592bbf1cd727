#pragma once

#include "stepscope/error.hpp"
#include "stepscope/run.hpp"
