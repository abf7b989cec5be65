#pragma once
constexpr int kWarp = 64;
