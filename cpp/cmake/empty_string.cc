// With the old C++ ABI, which DALI 1.34 has, every empty std::string points to one static object,
// and libstdc++ frees any other when the string is destroyed. Each of our libraries has its own
// hidden copy of libstdc++, so this exports that one object, and the loader merges them all.
#include <string>

#if !_GLIBCXX_USE_CXX11_ABI
template std::string::size_type std::string::_Rep::_S_empty_rep_storage[];
#endif
