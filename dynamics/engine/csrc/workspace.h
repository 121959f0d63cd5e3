// The memory that a thread needs while it works on one block.

class Workspace {
 public:
  explicit Workspace(const Model& m) {
    Arrange(m);
    next_ = (__UINTPTR_TYPE__)Scratch(next_);
    allocated = next_;
    Arrange(m);
  }

  bool allocated;
  Prefetcher ahead;
  Tree tree;
  Constraints constraints;
  ShapeState* shapes;
  Candidate* candidates;
  Lanes *forces, *whitened, *qacc, *spare;  // an entry for each dof, and one more

 private:
  // Sized for every point touching at once. Pages that are never reached cost nothing.
  void Arrange(const Model& m) {
    const int length = 6 + m.depth + m.equality_rows, contacts = 2 * m.point_count;
    Take(forces, m.link_count + 6), Take(whitened, m.link_count + 6);
    Take(qacc, m.link_count + 6), Take(spare, m.link_count + 6);
    Take(tree.links, m.link_count), Take(tree.chains, m.links[m.link_count - 1].chain + 1);
    Take(constraints.joints, 2 * m.link_count), Take(constraints.contacts, contacts);
    Take(constraints.closure.rows, m.equality_rows * (m.link_count + 5)),
        Take(constraints.closure.slack, m.equality_rows);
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
