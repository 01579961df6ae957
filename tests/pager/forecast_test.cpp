#include "pager/policy/forecast.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <vector>

namespace tenure::test {
namespace {

using detail::Piece;

/// A program of one-piece blocks, which keeps count of how many of its touches were foreseen.
class Program {
 public:
  Piece& make(std::size_t bytes, detail::Site site) {
    forecast_.reserve(1);
    Piece& piece = forecast_.new_piece();
    piece.memory.bytes = piece.block_bytes = bytes;
    forecast_.note_birth(piece, site);
    return piece;
  }

  std::vector<Piece*> make_many(std::size_t count) {
    std::vector<Piece*> pieces;
    while (pieces.size() < count) touch(*pieces.emplace_back(&make(1000, 99)));
    return pieces;
  }

  /// It counts as foreseen if it was expected within a few events.
  void touch(Piece& piece) {
    const detail::Position next = forecast_.next_use(piece);
    ++touches_;
    foreseen_ += next != 0 && next < forecast_.cursor() + 16 ? 1 : 0;
    forecast_.note_touch(piece);
  }

  void free(Piece& piece) { forecast_.note_death(piece); }

  /// The share that is foreseen in some steps, after a few to learn in.
  double accuracy(int steps_to_learn, const std::function<void()>& step) {
    for (int index = 0; index < steps_to_learn; ++index) step();
    touches_ = foreseen_ = 0;
    for (int index = 0; index < 4; ++index) step();
    return static_cast<double>(foreseen_) / touches_;
  }

  [[nodiscard]] const detail::Forecast& forecast() const { return forecast_; }

 private:
  detail::Forecast forecast_;
  int touches_ = 0;
  int foreseen_ = 0;
};

/// Each layer saves an activation for the backward pass. `between` runs after each.
void run_batch(
    Program& program, const std::vector<Piece*>& weights, std::size_t bytes,
    const std::function<void()>& between = [] {}) {
  std::vector<Piece*> saved;
  for (Piece* const weight : weights) {
    Piece& temporary = program.make(4 * bytes, 1);
    program.touch(*weight);
    program.touch(*saved.emplace_back(&program.make(bytes, 2)));
    program.free(temporary);
    between();
  }
  for (std::size_t layer = weights.size(); layer-- != 0;) {
    program.free(program.make(bytes, 3));
    program.touch(*weights[layer]);
    program.touch(*saved[layer]);
    program.free(*saved[layer]);
  }
}

TEST(Forecast, LearnsAScanThatAllocatesNothingInItsSecondPass) {
  Program program;
  const std::vector<Piece*> pieces = program.make_many(200);
  const auto scan = [&] {
    for (Piece* const piece : pieces) program.touch(*piece);
  };
  EXPECT_EQ(program.accuracy(2, scan), 1.0);
}

TEST(Forecast, ANewBlockInheritsTheFutureOfTheOneThatItReplaces) {
  Program program;
  const std::vector<Piece*> weights = program.make_many(60);
  EXPECT_GT(program.accuracy(3, [&] { run_batch(program, weights, 500); }), 0.97);
}

TEST(Forecast, ShapesThatChangeDoNotMatter) {
  Program program;
  const std::vector<Piece*> weights = program.make_many(60);
  std::size_t bytes = 500;
  EXPECT_GT(program.accuracy(3, [&] { run_batch(program, weights, ++bytes); }), 0.97);
}

TEST(Forecast, AnotherThreadsBlocksDoNotMakeItLoseItsPlace) {
  Program program;
  const std::vector<Piece*> weights = program.make_many(60);
  std::mt19937 random(1);
  const auto load = [&] {
    if (random() % 3 == 0) program.free(program.make(random() % 1000 + 1, 7));
  };
  EXPECT_GT(program.accuracy(3, [&] { run_batch(program, weights, 500, load); }), 0.95);
}

TEST(Forecast, FindsThePeriodOfAccumulatedBatches) {
  Program program;
  const std::vector<Piece*> weights = program.make_many(60);
  const std::vector<Piece*> moments = program.make_many(60);
  const auto step = [&] {
    for (int batch = 0; batch < 4; ++batch) run_batch(program, weights, 500);
    for (std::size_t layer = 0; layer < weights.size(); ++layer) {
      program.free(program.make(1000, 4));
      program.touch(*moments[layer]);
      program.touch(*weights[layer]);
    }
  };
  EXPECT_GT(program.accuracy(3, step), 0.97);
}

TEST(Forecast, FindsItsWayBackAfterSomethingElse) {
  Program program;
  const std::vector<Piece*> weights = program.make_many(60);
  for (int step = 0; step < 4; ++step) run_batch(program, weights, 500);
  for (Piece* const piece : program.make_many(300)) program.free(*piece);
  EXPECT_GT(program.accuracy(2, [&] { run_batch(program, weights, 500); }), 0.95);
}

TEST(Forecast, GoesOnWhenItsLogHasWrappedManyTimes) {
  Program program;
  const std::vector<Piece*> weights = program.make_many(60);
  EXPECT_GT(program.accuracy(300, [&] { run_batch(program, weights, 500); }), 0.97);
  EXPECT_GT(program.forecast().now(), 4U << 15);
}

TEST(Forecast, SeesNoFutureInTouchesAtRandom) {
  Program program;
  const std::vector<Piece*> pieces = program.make_many(5000);
  std::mt19937 random(1);
  int believing = 0;
  for (int touch = 0; touch < 20000; ++touch) {
    program.touch(*pieces[random() % pieces.size()]);
    believing += program.forecast().cursor() != 0 ? 1 : 0;
  }
  EXPECT_LT(believing, 200);
}

}  // namespace
}  // namespace tenure::test
