#include "graph/program.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "bindings/bindings.h"

namespace metalcore::graph {
namespace {

Size3 size_of(nb::handle sizes) {
  const auto [x, y, z] = nb::cast<std::array<std::uint32_t, 3>>(sizes);
  return {x, y, z};
}

struct Slot {
  Ref node;
  std::optional<Buffer> memory;
  std::shared_ptr<Home> home;
  Number number;
};

void dispatch(Context& context, const Step& step, const Vector<Slot>& slots) {
  std::array<Argument, 31> arguments;
  std::array<std::byte, 4096> bytes;
  std::size_t count = 0;
  for (const int slot : step.buffers) arguments.at(count++) = *slots[slot].memory;
  if (!step.arguments.empty()) {
    std::ranges::copy(step.arguments, bytes.begin());
    for (const auto& [slot, offset] : step.numbers) {
      const Number& number = slots[slot].number;
      std::memcpy(&bytes[offset], number.bytes.data(), number.width);
    }
    if (step.turn >= 0) bytes[step.turn] = std::byte{context.backward = !context.backward};
    arguments.at(count++) = std::span<const std::byte>(bytes.data(), step.arguments.size());
  }
  if (step.checks) arguments.at(count++) = Argument::status();
  step.kernel->dispatch({arguments.data(), count}, step.launch);
}

void call(const Context& context, const Step& step, const Vector<Slot>& slots) {
  nb::list buffers;
  for (const int slot : step.buffers) buffers.append(context.to_python(*slots[slot].memory));
  nb::bytearray bytes(step.arguments.data(), step.arguments.size());
  for (const auto& [slot, offset] : step.numbers) {
    const Number& number = slots[slot].number;
    std::memcpy(static_cast<std::byte*>(bytes.data()) + offset, number.bytes.data(), number.width);
  }
  step.action(buffers, bytes);
}

}  // namespace

Step::Step(nb::handle step) : action(step.attr("action")) {
  for (const nb::handle output : step.attr("outputs")) {
    const auto [slot, nbytes, donor] = nb::cast<std::tuple<int, std::uint64_t, int>>(output);
    outputs.push_back({slot, nbytes, donor});
  }
  buffers = nb::cast<decltype(buffers)>(step.attr("buffers"));
  released = nb::cast<decltype(released)>(step.attr("released"));
  numbers = nb::cast<decltype(numbers)>(step.attr("numbers"));
  const auto bytes = nb::cast<nb::bytes>(step.attr("arguments"));
  const auto* first = static_cast<const std::byte*>(bytes.data());
  arguments.assign(first, first + bytes.size());
  if (arguments.size() > 4096) throw nb::value_error("a step takes at most 4096 bytes");
  if (nb::isinstance<Kernel>(action)) {
    kernel = nb::inst_ptr<Kernel>(action);
    launch.groups = size_of(step.attr("groups"));
    launch.threadgroup = size_of(step.attr("threadgroup"));
    launch.overwrites = nb::cast<std::uint64_t>(step.attr("overwrites"));
    launch.estimated_work = nb::cast<double>(step.attr("work"));
    turn = nb::cast<int>(step.attr("turn"));
    checks = nb::cast<bool>(step.attr("checks"));
  }
}

Program::Program(nb::handle program)
    : slots(nb::cast<int>(program.attr("slots"))),
      inlined(nb::cast<std::vector<int>>(program.attr("inlined"))),
      improve(program.attr("improve")),
      hot_after(nb::cast<int>(program.attr("hot_after"))) {
  for (const nb::handle step : program.attr("steps")) steps.emplace_back(step);
}

bool run(Context& context, std::shared_ptr<Program> program, Vector<Ref> nodes, Vector<Ref>& held) {
  while (program->improved) program = program->improved;
  const std::uint64_t turn = ++context.runs;
  Vector<Slot> slots(program->slots);
  for (const int slot : program->inlined) nodes[slot]->inlined = true;
  for (std::size_t slot = 0; slot < nodes.size(); ++slot) {
    const Node& node = *nodes[slot];
    if (node.role == Role::number) slots[slot].number = node.number;
    if (node.role == Role::data) slots[slot].memory = node.data, slots[slot].home = node.home;
  }
  for (const Step& step : program->steps) {
    for (const Step::Output& output : step.outputs) {
      if (static_cast<std::size_t>(output.slot) >= nodes.size()) continue;
      // No other thread may come to read it now: its memory may be given to the next step.
      nodes[output.slot]->unshare();
      slots[output.slot].node = nodes[output.slot];
    }
  }
  nodes.clear();

  for (const Step& step : program->steps) {
    if (&step != program->steps.data() && PyErr_CheckSignals() != 0) throw nb::python_error();
    if (context.runs != turn) return false;
    {
      const bindings::SignalsHeld whole_step;
      for (const Step::Output& output : step.outputs) {
        slots[output.slot].memory =
            output.donor < 0 ? context.device.empty(output.nbytes) : *slots[output.donor].memory;
      }
      if (step.kernel) dispatch(context, step, slots);
    }
    if (!step.kernel && !step.action.is_none()) call(context, step, slots);
    for (const Step::Output& output : step.outputs) {
      Slot& slot = slots[output.slot];
      const Ref node = std::move(slot.node);
      if (!node || node->role == Role::data) continue;
      if (output.donor >= 0 && (slot.home = slots[output.donor].home)) {
        node->home = slot.home;
        slot.home->occupant = node.get();
      }
      if (node->holder) held.push_back(node);
      node->become_data(*slot.memory);
    }
    for (const int slot : step.released) slots[slot] = {};
  }

  if (program->hot_after > 0 && --program->hot_after == 0) {
    std::exchange(program->improve,
                  nb::none())(nb::cpp_function([weak = std::weak_ptr(program)](nb::handle better) {
      auto improved = std::make_shared<Program>(better);
      if (const auto alive = weak.lock()) alive->improved = std::move(improved);
    }));
  }
  return true;
}

}  // namespace metalcore::graph
