#pragma once
constexpr int kWarp = 32;
