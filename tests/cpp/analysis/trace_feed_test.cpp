// The evidence for findings: each problem is planted beside a healthy twin.
#include "analysis/digest/trace/recent_launches.hpp"
#include "made_up_trace.hpp"

namespace stepscope::test {
namespace {

using testing::FieldsAre;

DeviceFeed feed_of(const MadeUpTrace& trace) { return trace.digest().feed.value_or(DeviceFeed{}); }

// Those that took any time, in microseconds.
PhaseMap idle_causes(const MadeUpTrace& trace) {
  const IdleCauses idle = feed_of(trace).causes;
  PhaseMap causes = {{"queued", idle.queued_ns / kUs},   {"data", idle.data_ns / kUs},
                     {"unknown", idle.unknown_ns / kUs}, {"sync", idle.sync_ns / kUs},
                     {"launch", idle.launch_ns / kUs},   {"host", idle.host_ns / kUs}};
  std::erase_if(causes, [](const auto& cause) { return cause.second == 0; });
  return causes;
}

}  // namespace

TEST(TraceFeed, KernelsGoToTheOperatorAndPhaseOfTheirLaunch) {
  MadeUpTrace trace;
  trace.step(0, 0, 100).step(1, 100, 100).range("forward", 0, 50);
  trace.op("aten::linear", 0, 40).op("aten::addmm", 5, 20).launch(10).kernel("gemm", 120, 30);
  trace.op("aten::mul", 55, 20, 2).launch(60, 2).kernel("early by its clock", 58, 2);
  trace.call("cudaGraphLaunch", 80, 5).kernel("a", 150, 4).kernel("b", 154, 4);
  const TraceDigest digest = trace.digest();
  EXPECT_THAT(digest.kernels_by_op,
              ElementsAre(is_total("aten::addmm", 1, 30), is_total("aten::mul", 1, 2)));
  EXPECT_EQ(in_microseconds(digest.steps.at(0).device_phases),
            (PhaseMap{{"forward", 30}, {"other", 10}}));
  EXPECT_THAT(digest.steps.at(1).device_phases, IsEmpty());
  EXPECT_EQ(digest.steps.at(1).device_idle_ns, 62 * kUs);
}

TEST(TraceFeed, TinyKernelsAreLaunchBound) {
  MadeUpTrace tiny;
  MadeUpTrace large;
  for (Nanos i = 0; i < 100; ++i) {
    tiny.op("aten::add", 20 * i, 10).launch(20 * i + 2).kernel("add", 20 * i + 18, 2);
    large.op("aten::add", 20 * i, 10).launch(20 * i + 2).kernel("add", 100 * i + 18, 99);
  }
  EXPECT_EQ(idle_causes(tiny), (PhaseMap{{"launch", 1'800}}));
  EXPECT_EQ(feed_of(tiny).short_kernels, 100);
  EXPECT_EQ(feed_of(tiny).launch_ns, 500 * kUs);
  EXPECT_THAT(feed_of(tiny).idle_ops, ElementsAre(is_total("aten::add", 100, 1'000)));
  EXPECT_EQ(idle_causes(large), (PhaseMap{{"launch", 18}, {"queued", 99}}));
}

TEST(TraceFeed, AWaitForDataCostsOnlyWhileTheDeviceStarves) {
  const auto job = [](Nanos kernel) {
    MadeUpTrace trace;
    trace.step(0, 10, 6'000).launch(0).kernel("k", 10, kernel);
    trace.range("enumerate(DataLoader)#_Iter.__next__", 10, 5'000);
    return trace.launch(5'010).kernel("k", std::max<Nanos>(5'020, 10 + kernel), 1'000);
  };
  EXPECT_EQ(idle_causes(job(1'000)), (PhaseMap{{"data", 4'000}, {"host", 10}}));
  EXPECT_EQ(in_microseconds(feed_of(job(1'000)).idle_phases),
            (PhaseMap{{"data", 4'000}, {"other", 10}}));
  EXPECT_THAT(idle_causes(job(5'500)), IsEmpty());
}

TEST(TraceFeed, ASyncCostsTheLeadThatItTookFromTheHost) {
  const auto job = [](Nanos wait) {
    MadeUpTrace trace;
    trace.step(0, 10, 9'000).launch(0).kernel("k", 10, 5'000);
    trace.op("aten::item", 5'000 - wait, wait + 20)
        .op("aten::_local_scalar_dense", 5'005 - wait, wait + 10);
    trace.call("cudaStreamSynchronize", 5'010 - wait, wait);
    trace.call("cudaEventSynchronize", 20, 4'990, 9);  // a watchdog
    return trace.launch(8'000).kernel("k", 8'010, 1'000);
  };
  EXPECT_EQ(idle_causes(job(4'000)), (PhaseMap{{"sync", 3'000}}));
  EXPECT_THAT(feed_of(job(4'000)).syncs,
              ElementsAre(FieldsAre("aten::item", 1, 4'000 * kUs, 3'000 * kUs)));
  EXPECT_EQ(idle_causes(job(10)), (PhaseMap{{"sync", 10}, {"host", 2'990}}));
}

TEST(TraceFeed, ACopyToTheHostMayBlock) {
  const auto job = [](Nanos call) {
    MadeUpTrace trace;
    trace.launch(1).kernel("k", 10, 990).op("aten::to", 20, call + 10);
    return trace.call("cudaMemcpyAsync", 25, call).copy("Memcpy DtoH", 1'000, 2);
  };
  EXPECT_THAT(feed_of(job(980)).syncs,
              ElementsAre(FieldsAre("aten::to", 1, 980 * kUs, testing::_)));
  EXPECT_THAT(feed_of(job(5)).syncs, IsEmpty());
}

TEST(TraceFeed, WithoutLaunchesTheCauseIsUnknown) {
  EXPECT_EQ(idle_causes(MadeUpTrace().kernel("k", 1, 9).kernel("k", 30, 10)),
            (PhaseMap{{"unknown", 20}}));
}

TEST(TraceFeed, OnlyOldLaunchesAreForgotten) {
  constexpr std::uint64_t kCount = 5 * RecentLaunches::kKept + 1;
  RecentLaunches launches;
  for (std::uint64_t link = 0; link < kCount; ++link) launches.add({.correlation = link * 7});
  for (std::uint64_t link = kCount - RecentLaunches::kKept; link < kCount; ++link) {
    ASSERT_NE(launches.find(link * 7), nullptr);
  }
  EXPECT_EQ(launches.find(0), nullptr);
  EXPECT_EQ(launches.find(EventStore::kNoCorrelation), nullptr);
}

TEST(TraceCollectives, EachLibraryHasItsSeries) {
  MadeUpTrace trace;
  trace.step(5, 0, 100)
      .step(6, 100, 100)
      .range("gloo:all_reduce", 110, 20, 4)
      .range("nccl:all_reduce", 10, 9);
  trace.launch(12).kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL(Args<4096ul>)", 120, 30);
  trace.event("kernel", "ncclDevKernel_Generic(Args)", 300, 5, 0, 8,
              R"("Collective name":"_allgather_base","Process Group Name":"3")");
  trace.event("", "hcom_broadcast__868_0_1", 20, 5, 55, 0).event("", "Notify_Wait", 20, 5, 55, 1);
  trace.raw(R"({"ph":"M","name":"process_name","pid":55,"args":{"name":"HCCL"}})");
  using enum model::Coupling;
  const auto once = [](Nanos arrival, Nanos end, std::optional<std::int64_t> step) {
    return ElementsAre(FieldsAre(arrival * kUs, end * kUs, step));
  };
  EXPECT_THAT(trace.digest().collectives,
              ElementsAre(FieldsAre("gloo", "allreduce", "", once(110, 130, 6), kEndTogether),
                          FieldsAre("hccl", "broadcast", "868", once(20, 25, 5), kEndApart),
                          FieldsAre("nccl", "allgatherbase", "3", once(300, 305, std::nullopt),
                                    kEndTogether),
                          FieldsAre("nccl", "allreduce", "", once(120, 150, 5), kEndTogether)));
}

}  // namespace stepscope::test
