// SPDX-License-Identifier: GPL-2.0
#include "report/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "report/summary.hpp"

namespace report {
namespace {

constexpr double kWidth = 760;
// Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                 "#e69f00", "#56b4e9", "#000000"};
constexpr const char* kGrey = "#8c959f";

std::string text(double x, double y, const std::string& words, const char* attributes = "") {
  return strf("<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, attributes,
              html_escape(words).c_str());
}

std::string box(double x, double y, double width, double height, const char* colour) {
  return strf("<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n", x, y, width,
              height, colour);
}

// The background keeps it legible on a dark page.
std::string svg(double height, const std::string& title, const std::string& body) {
  return strf(
             "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %.0f %.0f' width='%.0f' "
             "role='img' font-family='sans-serif' font-size='13' fill='#1f2328'>\n"
             "<title>%s</title>\n",
             kWidth, height, kWidth, html_escape(title).c_str()) +
         box(0, 0, kWidth, height, "#fff") + body + "</svg>\n";
}

// Grid values, in rising order, that enclose [low, high].
std::vector<double> ticks(double low, double high, bool logarithmic) {
  std::vector<double> values;
  if (logarithmic) {
    for (double decade = std::pow(10, std::floor(std::log10(low)));; decade *= 10) {
      for (const double value : {decade, 2 * decade, 5 * decade}) {
        if (value <= low) values.clear();
        values.push_back(value);
        if (value >= high) return values;
      }
    }
  }
  double step = std::pow(10, std::floor(std::log10(high)));
  step /= high / step < 1.5 ? 5 : high / step < 4 ? 2 : 1;
  for (int i = 0; values.empty() || values.back() < high; ++i) values.push_back(i * step);
  return values;
}

}  // namespace

std::string draw_lines(const LineChart& chart) {
  constexpr double kLeft = 80, kRight = 580, kTop = 36, kBottom = 290;
  std::set<double> xs;
  double low = INFINITY;
  double high = 1;
  for (const Series& series : chart.series) {
    for (const auto& [x, y] : series.points) {
      xs.insert(x);
      low = std::min(low, y);
      high = std::max(high, y);
    }
  }
  const bool logarithmic = low >= 1 && high / low > 20;
  const std::vector<double> grid = ticks(low, high, logarithmic);
  const auto scale = [&](double value) { return logarithmic ? std::log(value) : value; };
  const auto y_of = [&](double y) {
    const double base = scale(grid.front());
    return kBottom - (kBottom - kTop) * (scale(y) - base) / (scale(grid.back()) - base);
  };
  const auto x_of = [&](double x) {
    return kLeft + (kRight - kLeft) * (std::distance(xs.begin(), xs.find(x)) + 0.5) / xs.size();
  };

  std::string body = text(12, 18, chart.y_label + (logarithmic ? " (logarithmic)" : ""));
  for (const double y : grid) {
    body += box(kLeft, y_of(y), kRight - kLeft, 1, "#d8dee4");
    body += text(kLeft - 8, y_of(y) + 4, number(y), "text-anchor='end'");
  }
  for (const double x : xs) body += text(x_of(x), kBottom + 20, number(x), "text-anchor='middle'");
  body += text((kLeft + kRight) / 2, kBottom + 42, chart.x_label, "text-anchor='middle'");

  for (size_t i = 0; i < chart.series.size(); ++i) {
    const Series& series = chart.series[i];
    const char* const colour = kColours[i % kColours.size()];
    const std::string stroke = strf("fill='none' stroke='%s' stroke-width='2'%s", colour,
                                    i < kColours.size() ? "" : " stroke-dasharray='5 3'");
    std::string points;
    for (const auto& [x, y] : series.points) {
      points += strf("%.1f,%.1f ", x_of(x), y_of(y));
      body += strf("<circle cx='%.1f' cy='%.1f' r='3' fill='%s'><title>%s: %s</title></circle>\n",
                   x_of(x), y_of(y), colour, html_escape(series.name).c_str(), number(y).c_str());
    }
    const double legend = kTop + 10 + 20.0 * i;
    body += strf("<polyline points='%s' %s/>\n", points.c_str(), stroke.c_str());
    body += strf("<path d='M%.0f %.0fh24' %s/>\n", kRight + 16, legend, stroke.c_str());
    body += text(kRight + 46, legend + 4, series.name);
  }
  return svg(kBottom + 54, chart.y_label + " by " + chart.x_label, body);
}

std::string draw_routes(const Boots& boots) {
  constexpr double kLeft = 190, kLongest = 500, kStep = 24;
  constexpr std::array kLegend = {"perf markers", "other tracers", "counter reads", "floor"};
  const auto colour = [](Kind kind) {
    return kind == Kind::kFloor ? kGrey : kColours[static_cast<size_t>(kind)];
  };
  const Run* const run = boots.exact ? boots.exact : boots.timed;
  const std::string unit = boots.exact ? "instructions" : "ns";

  std::multimap<double, const Contender*> bars;
  std::set<Kind> kinds;
  for (const Contender& contender : contenders()) {
    const auto cost = metric(run, contender.row, unit);
    if (!cost || *cost <= 0 || contender.row == "floor/loop") continue;
    bars.emplace(*cost, &contender);
    kinds.insert(contender.kind);
  }
  if (bars.empty()) return "";

  const std::string title = strf("%s per call, with a 16-byte payload (fewer is better)",
                                 boots.exact ? "Instructions" : "Nanoseconds");
  std::string body = text(12, 24, title, "font-size='16' font-weight='bold'");
  double x = kLeft;
  for (const Kind kind : kinds) {
    body += box(x, 40, 12, 12, colour(kind)) + text(x + 17, 51, kLegend[static_cast<size_t>(kind)]);
    x += 135;
  }
  double y = 66;
  for (const auto& [cost, contender] : bars) {
    const double length = std::max(1.0, kLongest * cost / bars.rbegin()->first);
    body += text(kLeft - 8, y + 14, contender->label, "text-anchor='end'");
    body += box(kLeft, y, length, kStep - 6, colour(contender->kind));
    body += text(kLeft + length + 6, y + 14, number(cost));
    y += kStep;
  }
  std::string method =
      "Linux " + run->about("kernel") + ", " + boots.arch + ", " + accelerator_name(*run);
  if (boots.exact) method += " -icount. Counts leave out what a system call costs real hardware.";
  return svg(y + 30, title, body + text(12, y + 18, method, "font-size='12' fill='#57606a'"));
}

}  // namespace report
