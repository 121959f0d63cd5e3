// The memory that a thread needs while it works on one block.

class Workspace {
 public:
  explicit Workspace(const Model& m) {
    Lay(m);
    thread_local struct Buffer {
      char* start = nullptr;
      __SIZE_TYPE__ size = 0;
      ~Buffer() { __builtin_free(start); }
    } buffer;
    if (buffer.size < next_) {
      __builtin_free(buffer.start);
      buffer.start = (char*)__builtin_malloc(next_ + 64);
      buffer.size = buffer.start ? next_ : 0;
    }
    allocated = buffer.start;
    next_ = ((__UINTPTR_TYPE__)buffer.start + 63) & -64;
    Lay(m);
  }

  bool allocated;
  Prefetcher ahead;
  Tree tree;
  Constraints constraints;
  ShapeState* shapes;
  Candidate* candidates;
  Lanes *forces, *half, *qacc, *spare;  // an entry for each dof, and one more

 private:
  // Sized for every point touching at once. Pages that are never reached cost nothing.
  void Lay(const Model& m) {
    const int length = 6 + m.depth, contacts = 2 * m.point_count;
    Take(forces, m.link_count + 6), Take(half, m.link_count + 6);
    Take(qacc, m.link_count + 6), Take(spare, m.link_count + 6);
    Take(tree.links, m.link_count), Take(tree.chains, m.links[m.link_count - 1].chain + 1);
    Take(constraints.joints, 2 * m.link_count), Take(constraints.contacts, contacts);
    Take(shapes, m.shape_count), Take(candidates, m.point_count);
    Take(constraints.memory, (m.link_count + 3) * length + contacts * (sizeof(Cone<6>) / sizeof(Lanes) + 6 * length));
  }

  template <class T>
  void Take(T*& array, __SIZE_TYPE__ count) {
    array = (T*)next_;
    next_ += count * sizeof(T);
  }

  __UINTPTR_TYPE__ next_ = 0;
};
