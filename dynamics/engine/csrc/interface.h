// What Python hands to the kernel. `native.declarations` reads this file, so keep to plain members.
//
// A link is what one hinge or slide moves, in a frame whose z axis is the joint's. Link 0 is the floating base; link k
// has joint k - 1, qvel[5 + k] and qpos[6 + k]. Rotations are stored column after column.

// MuJoCo's solref and solimp, resolved.
struct Softness {
  float stiffness, damping;
  float low, high, inverse_width, midpoint, power;  // of the impedance
  float early_scale, late_scale;                    // 1 / midpoint and 1 / (1 - midpoint)
};

struct Link {
  int parent;
  int leaf;             // whether it has no children; if it has, the first is the next link
  int branch, sibling;  // its second child, and its parent's next one after the second; 0 for none
  int chain;            // shared with its first child
  int depth, path;      // Model::paths[path] and on: the dofs of `depth` joints, from this link towards the base
  int slides, velocity_control;     // the last: whether its target is a speed
  float rot[9], pos[3], reference;  // the pose in the parent when the joint is at `reference`
  float spring, spring_rest;
  float lower, upper;  // the range, less its margin
  Softness limit, friction;
};

struct Body {
  int link;                              // -1 for a part of the world
  float pos[3], rot[9], inertia_rot[9];  // in the link
};

// A gear, of 1 row: the first joint's angle is a polynomial of the second's, each from its `reference`; link 0 stands
// for no second joint. Or a connect, of 3 rows: two points stay together.
struct Equality {
  int rows, links[2], bodies[2];
  float polynomial[5], anchors[6];  // the anchors are in their links
  Softness softness;
};

// A corner of a mesh's convex hull.
struct Vertex {
  float pos[3];       // in the link
  int edge;           // Model::edges[edge] and on: its neighbours in the hull, then -1
  int facet, facets;  // of Model::facets
};

// A face of a hull, seen from one of its vertices.
struct Facet {
  float normal[3];
  int others[3];  // the vertices that touch together with that one; -1 for none
};

// A colliding geom, as some points.
struct Shape {
  int link, body, dim;
  int first, count;         // of Model::points
  int rims, aligned;        // whether it is a cylinder; whether its friction pyramid follows its axis
  int hull, hull_size;      // of Model::vertices; none unless it is a mesh on a plane
  int memory;               // where in Robots::warm such a mesh keeps the vertices that touch
  int level;                // of the terrain's ceilings, one that covers the whole shape
  float centre[3], radius;  // of a sphere around it, margin included
  float axis[3], across[3];
  float margin, own_friction, ground_friction;  // the last two are 1 for a side whose friction counts, or else 0
  Softness contact;
};

// A sphere, or a corner with radius 0.
struct Point {
  float pos[3], radius;
  float rim[2];     // on a cylinder, a further offset: down its cap's slope, and across it
  int cells;        // the side of the patch of terrain that it is tested against
  int warm, slots;  // where its forces start in Robots::warm, and how many contacts it can make
};

// Heights (rows along y) above z = 0, sampled every 2^level cells.
struct Grid {
  float* heights;
  int columns;
};

// A block of robots. Sizes are in `_storage.py`.
struct Robots {
  Lanes *qpos, *qvel, *torque, *history, *primed, *clock;
  Lanes *kp, *kd, *torque_limit, *velocity_limit, *stall_torque, *backlash, *lag_decay, *delay;
  Lanes *dof_damping, *dof_frictionloss, *dof_armature, *friction;
  Lanes *link_inertia, *joint_weight, *shape_weight;  // derived; MuJoCo's invweight0, the equalities' after the shapes'
  Lanes *contact_force, *diverged, *warm;
  Lanes *body_mass, *body_inertia, *body_ipos, *restarting;
};

struct Model {
  Link* links;
  Body* bodies;
  Shape* shapes;
  Point* points;
  Equality* equalities;
  Vertex* vertices;
  Facet* facets;
  int* edges;
  int* order;            // links, the deepest first: neighbours in it do not wait for each other
  int *paths, *members;  // members: (shapes, groups), 1 where a shape is in a contact group
  float *qpos0, *curve;  // curve: (joints, knots, 3), see Motors
  Grid* ceilings;        // for each level, the highest ground within 2^level cells
  Grid terrain;          // without heights, the ground is a plane
  int rows;
  float origin[2], cell[2], cells_per_metre[2];  // of the terrain
  float normal[3], tangent[3], offset;           // of the plane
  int link_count, body_count, shape_count, point_count, groups, knots, depth, equality_count, equality_rows;
  int substeps, sweeps, history, implicit_damping;
  float timestep, gravity[3], pyramid_softness;  // the last is 2 / impratio

  Robots robots;          // the first block
  int block_size, count;  // vectors in a block; robots
  int often_warm;         // vectors at the start of Robots::warm that are worth loading ahead
  int stride;             // vectors in a row of the outputs, which have a column for each robot
  Lanes *qpos, *qvel, *torque, *contact_force;
  char* diverged;
};
