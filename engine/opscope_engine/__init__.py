"""The engine behind `opscope`. Nothing here is public: import `opscope` instead."""
