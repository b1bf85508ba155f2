// Joins the splits of each query row, adds the sink, and completes the output, its bound and the scores.
#pragma once
#include "step.cuh"
#include "warp.cuh"

// A block for each (token, head).
__global__ void finish(const __grid_constant__ Step step) {
  const int64_t row = blockIdx.x, rows = gridDim.x;
  const int head = blockIdx.x % int(step.heads), kv_head = head / (int(step.heads) / int(step.kv_heads));
  const Summary* summaries = step.summaries + row;

  const double sink = step.sink ? step.sink[head] : -INFINITY;
  double top = sink, total = 0, moved = 0, doubt = 0, visible = 0;
  for (int split = lane(); split < step.splits; split += 32) top = fmax(top, summaries[split * rows].top);
  top = max_over<32>(top);
  extern __shared__ double factors[];
  for (int split = lane(); split < step.splits; split += 32) {
    const Summary summary = summaries[split * rows];
    const double factor = exp(summary.top - top);
    if (threadIdx.x < 32) factors[split] = factor;
    total += factor * summary.total;
    moved += factor * summary.moved;
    doubt += factor * summary.doubt;
    visible += summary.visible;
  }
  total = sum_over<32>(total) + exp(sink - top);
  const double share = total == 0 ? 1 : 1 / total;
  moved = share * sum_over<32>(moved);
  doubt = share * sum_over<32>(doubt);
  visible = sum_over<32>(visible);
  __syncthreads();

  const double* squares = step.squares + (summaries->sequence * step.kv_heads + kv_head) * step.value_size;
  for (int channel = threadIdx.x; channel < step.value_size; channel += blockDim.x) {
    double due = 0, spread = 0;
#pragma unroll 8
    for (int split = 0; split < step.splits; ++split) {
      const int64_t cell = (split * rows + row) * step.value_size + channel;
      due += factors[split] * step.partial.due[cell];
      if (step.bounded) spread += factors[split] * step.partial.bound[cell];
    }
    const double scale = step.value_pool.scale ? step.value_pool.scale[kv_head * step.size + channel] : 1;
    step.output.due[row * step.value_size + channel] = due *= share * scale;
    if (step.bounded)
      step.output.bound[row * step.value_size + channel] =
          spread * share * fabs(scale) + fabs(due) * (moved + step.relative + step.drift * visible) + doubt +
          step.tiny * (2.5 + 3 * fabs(scale) * sqrt(squares[channel]));
  }

  // attend() left the logit and its error plus 2 * tiny in every visible cell, and 0 in the others.
  for (int key = threadIdx.x; step.scores == 2 && key < step.longest; key += blockDim.x) {
    double &due = step.score.due[row * step.longest + key],
           &bound = step.score.bound[row * step.longest + key];
    if (bound == 0) continue;
    due = share * exp(due - top);
    bound = due * (bound - 2 * step.tiny + moved + 2 * step.relative) + 2 * step.tiny;
  }
}
