#include "analysis/digest/trace/digest_codec.hpp"
#include "made_up_trace.hpp"

namespace stepscope::test {

using testing::FieldsAre;

TEST(TraceOps, SelfTimeLeavesOutDirectChildren) {
  MadeUpTrace trace;
  trace.op("child", 5, 10).op("forward", 0, 30).op("backward", 30, 50).op("leaf", 6, 2);
  trace.op("elsewhere", 1, 10, 2).step(0, 0, 100);
  const TraceDigest digest = trace.digest();
  EXPECT_THAT(digest.ops, ElementsAre(is_op("backward", 1, 50, 50), is_op("forward", 1, 30, 20),
                                      is_op("child", 1, 10, 8), is_op("elsewhere", 1, 10, 10),
                                      is_op("leaf", 1, 2, 2)));
  EXPECT_EQ(digest.op_calls, 5);
  EXPECT_EQ(digest.steps.at(0).op_calls, 5);
  EXPECT_EQ(digest.rank, std::nullopt);
  EXPECT_THAT(digest.warnings, IsEmpty());
}

TEST(TraceOps, OverlapIsNotNesting) {
  EXPECT_THAT(MadeUpTrace().op("a", 0, 10).op("b", 5, 10).digest().ops,
              ElementsAre(is_op("a", 1, 10, 10), is_op("b", 1, 10, 10)));
  EXPECT_THAT(MadeUpTrace().op("b", 0, 10).op("a", 0, 10).digest().ops,
              ElementsAre(is_op("a", 1, 10, 10), is_op("b", 1, 10, 0)));
  EXPECT_THAT(MadeUpTrace().op("a", 0, 10).op("b", 0, 8).op("b", 2, 8).digest().ops,
              ElementsAre(is_op("b", 2, 16, 16), is_op("a", 1, 10, 0)));
}

TEST(TraceOps, OnlyTimedEventsCount) {
  MadeUpTrace trace;
  trace.raw(R"({"ph":"B","cat":"cpu_op","name":"pair","ts":1,"pid":100,"tid":1})")
      .raw(R"({"ph":"X","cat":"CPU op","name":"aten::mm","ts":1,"dur":1})")
      .raw(R"({"ph":"X","cat":"cpu_op","name":"no start","dur":1})")
      .raw(R"({"ph":"X","cat":"cpu_op","name":"endless","ts":1,"dur":1e300})")
      .raw(R"({"ph":"X","cat":"cpu_op","name":"inner","ts":-1e0,"dur":"2","pid":"100","tid":"1"})");
  const TraceDigest digest = trace.op("negative", 1, -1).op("outer", -2, 5).digest();
  EXPECT_THAT(digest.ops, ElementsAre(is_op("outer", 1, 5, 3), is_op("inner", 1, 2, 2)));
  EXPECT_THAT(sentences(digest.warnings),
              ElementsAre(HasSubstr("3 events"), HasSubstr("1 event without the other half"),
                          HasSubstr("1 operator whose category")));
}

TEST(TraceOps, AMarkWithAnAbsurdNumberIsNoStep) {
  MadeUpTrace trace;
  trace.op("ProfilerStep#9223372036854775807", 1, 5).op("ProfilerStep#7", 6, 5);
  EXPECT_THAT(trace.digest().steps, ElementsAre(testing::Field(&TraceStep::step, 7)));
}

TEST(TraceOps, HugeSumsSaturate) {
  MadeUpTrace trace;
  for (int i = 0; i < 3; ++i) {
    trace.op("a", 1, 4'000'000'000'000'000, i).step(i, 1, 4'000'000'000'000'000);
    trace.launch(2).kernel("k", -4'000'000'000'000'000, 8'000'000'000'000'000, i);
  }
  TraceDigest digest = trace.digest();
  digest.merge(digest);
  EXPECT_EQ(digest.ops.at(0).total_ns, std::numeric_limits<Nanos>::max());
  EXPECT_EQ(digest.device.value_or(DeviceFigures{}).busy_ns, std::numeric_limits<Nanos>::max());
}

TEST(TraceSteps, AreNamedExactlyAndNotOnTheDevice) {
  MadeUpTrace trace;
  trace.step(8, 10, 10).op("ProfilerStep#7", 0, 10).op("ProfilerStep#7 copy", 1, 1);
  const TraceDigest digest =
      trace.event("gpu_user_annotation", "ProfilerStep#7", 2, 9, 0, 7).digest();
  ASSERT_EQ(digest.steps.size(), 2U);
  EXPECT_EQ(digest.steps[0].step, 7);
  EXPECT_EQ(digest.steps[1].start_ns, 10 * kUs);
  EXPECT_EQ(digest.op_calls, 1);
}

TEST(TraceSteps, PhasesFollowTheMarks) {
  MadeUpTrace trace;
  trace.step(0, 0, 10'000).range("enumerate(DataLoader)#_Iter.__next__", 0, 1'000);
  trace.range("DistributedDataParallel.forward", 1'000, 2'000);
  trace.range("enumerate(DataLoader)#_Iter.__next__", 1'500, 500, 3);  // a prefetching thread
  trace.op("autograd::engine::evaluate_function: MmBackward0", 4'000, 1'990, 2);
  trace.event("python_function", "nn.Module: Block_0", 4'100, 500, 100, 1);  // recomputed
  trace.op("autograd::engine::evaluate_function: AddBackward0", 6'000, 1'000, 2);
  trace.range("Optimizer.step#SGD.step", 9'500, 1'000).step(1, 10'000, 3'000);
  trace.range("eval", 11'000, 1'000).range("## forward ##", 11'100, 500);
  const TraceDigest digest = trace.digest();
  EXPECT_EQ(in_microseconds(digest.steps.at(0).phases), (PhaseMap{{"data", 1'000},
                                                                  {"forward", 2'000},
                                                                  {"backward", 3'000},
                                                                  {"optimizer", 500},
                                                                  {"other", 3'500}}));
  EXPECT_EQ(in_microseconds(digest.steps.at(1).phases),
            (PhaseMap{{"optimizer", 500}, {"eval", 1'000}, {"other", 1'500}}));
  EXPECT_EQ(digest.judged_ns, 13'000 * kUs);
}

TEST(TraceDevice, UnionsAreForEachDevice) {
  MadeUpTrace trace;
  trace.event("gpu_user_annotation", "range", 100, 60, 0, 7)
      .event("cuda_sync", "Stream Sync", 0, 900, 0, 7);
  trace.kernel("gemm", 100, 30).kernel("gemm", 140, 20).kernel("ncclKernel_AllReduce", 150, 30);
  trace.copy("Memcpy HtoD", 175, 15).kernel("RCCL_generic", 100, 10, 1);
  EXPECT_THAT(trace.digest().device,
              testing::Optional(FieldsAre(
                  4, 100 * kUs, 90 * kUs, 10 * kUs, 50 * kUs, 40 * kUs, 30 * kUs, 15 * kUs,
                  ElementsAre(is_total("gemm", 2, 50), is_total("ncclKernel_AllReduce", 1, 30),
                              is_total("RCCL_generic", 1, 10)),
                  ElementsAre(FieldsAre("Memcpy HtoD", 1, 15 * kUs, 64)), 2)));
}

TEST(TraceDevice, MissingDataIsNotIdleTime) {
  const TraceDigest digest = MadeUpTrace().step(0, 0, 100).launch(10).digest();
  EXPECT_FALSE(digest.device);
  EXPECT_FALSE(digest.feed);
  EXPECT_EQ(digest.steps.at(0).device_idle_ns, std::nullopt);
  EXPECT_THAT(sentences(digest.warnings), ElementsAre(HasSubstr("device data missing")));
}

TEST(TraceDevice, AMissedTimeIsPointedOut) {
  const TraceDigest digest =
      MadeUpTrace().kernel("k", 0, 1).kernel("k", 1'700'000'000'000'000, 5).digest();
  EXPECT_EQ(digest.judged_ns, 5 * kUs);
  EXPECT_THAT(sentences(digest.warnings), ElementsAre(HasSubstr("the time 0")));
}

TEST(TraceDigest, WarnsOfCutsAndRepairs) {
  const TextFile file(
      "[{\"ph\":\"X\",\"cat\":\"cpu_op\",\"name\":\"a\xF0\",\"ts\":1,\"dur\":2},{\"ph\":");
  const TraceDigest digest = digest_trace(file.path());
  EXPECT_THAT(digest.ops, ElementsAre(is_op("a\uFFFD", 1, 2, 2)));
  EXPECT_THAT(sentences(digest.warnings),
              ElementsAre(HasSubstr("truncated"), HasSubstr("1 repair")));
}

TEST(TraceDigest, SurvivesEncoding) {
  MadeUpTrace trace;
  trace.step(0, -50, 150).op("a", 0, 30).launch(5).kernel("ncclKernel_Broadcast", 20, 10);
  const std::string bytes = encode_digest(trace.digest(R"("distributedInfo":{"rank":0},)"));
  const TraceDigest decoded = decode_digest(bytes).value_or(TraceDigest{});
  EXPECT_EQ(decoded.rank, 0);
  EXPECT_EQ(decoded.world_size, std::nullopt);
  EXPECT_EQ(decoded.steps.at(0).start_ns, -50 * kUs);
  EXPECT_EQ(decoded.collectives.at(0).coupling, model::Coupling::kEndApart);
  EXPECT_THAT(decoded.ops, ElementsAre(is_op("a", 1, 30, 30)));
  EXPECT_EQ(encode_digest(decoded), bytes);
  EXPECT_FALSE(decode_digest(bytes.substr(0, bytes.size() - 1)));
  EXPECT_FALSE(decode_digest("\x0A\x01x"));  // The rank is a string.
}

TEST(TraceDigest, WindowsMerge) {
  const auto window = [](int step, std::string_view op, int bytes, Nanos base) {
    MadeUpTrace trace;
    trace.step(step, 0, 100)
        .op("both", 0, 20)
        .op(op, 30, 30)
        .launch(35)
        .kernel("ncclKernel_AllReduce", 50, 10);
    trace.raw(fmt::format(R"({{"ph":"i","name":"[memory]","args":{{"Device Type":1,"Device Id":2,
        "Total Allocated":{},"Total Reserved":900}}}})",
                          bytes));
    return trace.digest(
        fmt::format(R"("distributedInfo":{{"rank":3}},"baseTimeNanoseconds":{},)", base));
  };
  TraceDigest digest;
  digest.merge(window(9, "late", 500, 3 * kSecond));
  digest.merge(window(4, "early", 700, 2 * kSecond));

  EXPECT_EQ(digest.rank, 3);
  EXPECT_THAT(digest.ops, ElementsAre(is_op("both", 2, 40, 40), is_op("early", 1, 30, 30),
                                      is_op("late", 1, 30, 30)));
  EXPECT_EQ(digest.steps.at(0).step, 4);
  EXPECT_EQ(digest.steps.at(0).start_ns, -kSecond);
  EXPECT_EQ(digest.judged_ns, 200 * kUs);
  EXPECT_EQ(digest.device.value_or(DeviceFigures{}).span_ns, 20 * kUs);
  EXPECT_EQ(digest.feed.value_or(DeviceFeed{}).idle_ns, 180 * kUs);
  EXPECT_THAT(digest.memory_peaks, ElementsAre(FieldsAre("cuda:2", 700, 900)));
  EXPECT_THAT(
      digest.collectives,
      ElementsAre(FieldsAre("nccl", "allreduce", "",
                            ElementsAre(FieldsAre(50 * kUs - kSecond, 60 * kUs - kSecond, 4),
                                        FieldsAre(50 * kUs, 60 * kUs, 9)),
                            model::Coupling::kEndTogether)));
}

}  // namespace stepscope::test
